/** Ways to ask about deployed resources, each `{ type, name, state }` as Pulumi has it. */
export function inventory(resources) {
  const all = (kind: string) => resources.filter(({ type }) => type.endsWith(`:${kind}`));
  const get = (name: string) => {
    const found = resources.find((resource) => resource.name === name);
    if (!found) throw new Error(`There is no resource ${name}`);
    return found.state;
  };

  /** The logical name behind an ARN, with whatever follows it: `ProductsTable/stream`. */
  const nameOf = (arn: string) => {
    const owner = resources.find(({ state }) => `${arn}/`.startsWith(`${state.arn}/`));
    return owner ? owner.name + arn.slice(owner.state.arn.length).replace(/^\/stream\/.*/, "/stream") : arn;
  };

  /** All that a function's role allows, as sorted actions by resource. */
  const access = (name: string) => {
    const allowed = {};
    for (const statement of get(`${name}Role`).inlinePolicies.flatMap(({ policy }) => JSON.parse(policy))) {
      const actions = statement.actions.map((action: string) => action.split(":")[1]);
      for (const resource of statement.resources.map(nameOf)) {
        allowed[resource] = [...(allowed[resource] ?? []), ...actions].sort();
      }
    }
    return allowed;
  };

  const environment = (name: string) => get(`${name}Function`).environment.value.variables;

  return { resources, all, get, nameOf, access, environment };
}

export type Inventory = ReturnType<typeof inventory>;
