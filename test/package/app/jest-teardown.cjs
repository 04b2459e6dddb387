module.exports = () => globalThis.services.stop();
