/** Lua modules by name, as `npm run lua` collects them from a folder of `.lua` files. */
export type LuaModules = Readonly<Record<string, string>>;

/**
 * Redis has no `require`, and runs a script from its first line on every call. This one does nothing for a module until it
 * is first asked for, not even make a function of it, so a path pays only for what it uses.
 */
function requireOf(modules: LuaModules, names: readonly string[]): string {
  const cases = names.map((name) => `name == "${name}" then module = (function()\n${modules[name]}\nend)()`);
  return `local loaded = {}
local function require(name)
  local module = loaded[name]
  if module then return module end
  if ${cases.join("\nelseif ")} end
  loaded[name] = module
  return module
end`;
}

/** One script: the module `main`, the modules that it requires, and `constants` in place of their names. */
export function link(modules: LuaModules, main: string, constants: Record<string, string | number> = {}): string {
  const names = new Set([main]);
  for (const name of names) {
    for (const [, required] of (modules[name] as string).matchAll(/require\("([\w-]+)"\)/g))
      names.add(required as string);
  }
  const required = [...names].slice(1);
  const script = required.length > 0 ? `${requireOf(modules, required)}\n${modules[main]}` : modules[main];
  return (script as string).replace(/\b[A-Z][A-Z_]+\b/g, (word) =>
    Object.hasOwn(constants, word) ? JSON.stringify(constants[word]) : word,
  );
}
