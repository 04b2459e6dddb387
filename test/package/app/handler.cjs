const { createCache } = require("unstale");
const { use } = require("./use.cjs");

exports.handler = () => use(createCache);
