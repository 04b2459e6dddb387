export const granted = { granted: true, repeated: false };
export const grantedBefore = { granted: true, repeated: true };
export const refused = { granted: false, repeated: false };
export const refusedBefore = { granted: false, repeated: true };
export const transaction = (caller) => ({ operation: "TransactWriteItems", caller });
/** Keeps the cached state for the whole test, however slow the machine. */
export const lasting = { trust: "1m" };
