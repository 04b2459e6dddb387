exports.createTables = (services) =>
  Promise.all(
    ["products", "orders", "counters"].map((name) =>
      services.createTable({ name, fields: { id: "string" }, primaryIndex: { hashKey: "id" } }),
    ),
  );
