const { createTables } = require("./tables.cjs");

// Jest runs this outside its sandbox, where ES modules can be imported.
module.exports = async () => {
  const { startServices } = await import("unstale/local");
  globalThis.services = await startServices();
  await createTables(globalThis.services);
  Object.assign(process.env, globalThis.services.env);
};
