// The handler of a pool whose containers run different bundles.
export const { handler } = await import(process.env.HANDLER_BUNDLE);
