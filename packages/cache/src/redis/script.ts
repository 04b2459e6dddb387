/** Lua modules by name, as `npm run lua` collects them from a folder of `.lua` files. */
export type LuaModules = Readonly<Record<string, string>>;

/** Redis has no `require`. This one sets a module up when it is first asked for, so a path pays only for what it uses. */
const REQUIRE = `local modules, loaded = {}, {}
local function require(name)
  local module = loaded[name]
  if not module then module = modules[name]() loaded[name] = module end
  return module
end`;

/** One script: the module `main`, the modules that it requires, and `constants` in place of their names. */
export function link(modules: LuaModules, main: string, constants: Record<string, string | number> = {}): string {
  const names = new Set([main]);
  for (const name of names) {
    for (const [, required] of (modules[name] as string).matchAll(/require\("([\w-]+)"\)/g))
      names.add(required as string);
  }
  const definitions = [...names].slice(1).map((name) => `modules["${name}"] = function()\n${modules[name]}\nend`);
  const script = definitions.length > 0 ? [REQUIRE, ...definitions, modules[main]].join("\n") : modules[main];
  return (script as string).replace(/\b[A-Z][A-Z_]+\b/g, (word) =>
    Object.hasOwn(constants, word) ? JSON.stringify(constants[word]) : word,
  );
}
