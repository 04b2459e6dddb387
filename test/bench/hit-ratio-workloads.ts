export interface Workload {
  readonly name: string;
  readonly ids: readonly number[];
}

const REQUESTS = 200_000;

/** The Lehmer generator, above 0 and below 1, so that every run replays the same requests. */
export function seededRandom(): () => number {
  let state = 123_456_789;
  return () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
}

export function zipf(keys: number, skew: number, random: () => number): () => number {
  let total = 0;
  const bounds = Array.from({ length: keys }, (_, rank) => {
    total += (rank + 1) ** -skew;
    return total;
  });
  return () => {
    const point = random() * total;
    let [low, high] = [0, keys - 1];
    while (low < high) {
      const middle = (low + high) >> 1;
      if ((bounds[middle] as number) < point) low = middle + 1;
      else high = middle;
    }
    return low;
  };
}

function generate(name: string, idAt: (index: number, earlier: readonly number[]) => number): Workload {
  const ids: number[] = [];
  while (ids.length < REQUESTS) ids.push(idAt(ids.length, ids));
  return { name, ids };
}

export function syntheticWorkloads(): Workload[] {
  const random = seededRandom();
  const keys = 100_000;
  const popular = zipf(keys, 0.99, random);
  return [
    generate("Zipf 0.99", popular),
    // The last fifth of every 25,000 requests reads ids that never come again.
    generate("Zipf with scans", (index) => (index % 25_000 < 20_000 ? popular() : keys + index)),
    generate("shifting hot set", (index) => popular() + keys * Math.floor(index / 40_000)),
    generate("loop of 4,000", (index) => index % 4_000),
    // Three in four repeat a request made, on average, 500 requests earlier.
    generate("recency", (index, earlier) => {
      const distance = Math.ceil(-500 * Math.log(random()));
      return random() < 0.75 ? (earlier[index - distance] ?? index) : index;
    }),
  ];
}
