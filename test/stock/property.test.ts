import { expect, test } from "vitest";
import { freeze, services, useServices } from "../library/world.ts";
import { createCounters, range, seeded, total } from "./counters.ts";

useServices();

const SEEDS = process.env.SEED ? [Number(process.env.SEED)] : range(Number(process.env.RUNS ?? 3));
const FAULTS = ["drop-reply", "reset", "error", "throttle", "conflict"];
const STOCKED = 30;
const NEVER = Number.POSITIVE_INFINITY;

// A seed fixes each shopper's plan and the series of faults. Which call meets which fault is left to the scheduler.
test.each(SEEDS)("sold plus left is what was stocked, and no refusal was needless: seed %i", async (seed) => {
  const options = { lease: "5ms", trust: "100ms" };
  const { container, counter, stored } = await createCounters({ left: STOCKED, segments: 1 + (seed % 9) }, options);
  const faults = injectFaults(seed);
  const history = { reservations: [], restocks: [], readings: [] };
  let time = 0;

  /** As a client does: sends the same request again until it gets an answer, to a new container if its own has died. */
  function clientOf(name, ownOptions = {}) {
    let [lives, caller, own] = [0];
    return async (request) => {
      for (;;) {
        if (!own || faults.dead.has(caller)) {
          caller = `shopper-${seed}-${name}-${lives++}`;
          own = container(caller, ownOptions);
        }
        try {
          return await request(own);
        } catch (error) {
          if (!["UNAVAILABLE", "CONTENDED", "INVALIDATION_FAILED"].includes(error.code)) throw error;
        }
      }
    };
  }

  async function shopper(number) {
    const random = seeded(`${seed} ${number}`);
    const upTo = (limit) => Math.floor(random() * limit);
    const persist = clientOf(number);
    // `add` and `set` may pause the sale, and a container that dies then holds the others up for its timeout.
    const restock = clientOf(`${number}-restock`, { tableTimeout: "400ms" });
    const timed = async (request, send = persist) => ({
      startedAt: time++,
      result: await send(request),
      endedAt: time++,
    });
    const onceOrTwice = (request, send) => Promise.all(range(1 + upTo(2)).map(() => timed(request, send)));

    for (const step of range(8)) {
      const key = `${number}-${step}`;
      // About as long as a few calls take, so that confirmations and releases race the expiry.
      const request = { key, quantity: 1 + upTo(6), expiresIn: random() < 0.5 ? `${1 + upTo(400)}ms` : undefined };
      const answers = await onceOrTwice((by) => by.reserve("tickets", request));
      const one = { ...request, answers, startedAt: answers[0].startedAt, endedAt: time++ };
      history.reservations.push(one);

      if (random() < 0.6) one.confirmation = (await persist((by) => by.confirm("tickets", key)))?.state;
      const next = random();
      if (next < 0.2) {
        one.releaseStartedAt = time++;
        await onceOrTwice((by) => by.release("tickets", key));
        one.releasedAt = time++;
      } else if (next < 0.4) {
        const units = upTo(9) - 3;
        const sent = await onceOrTwice((by) => by.add("tickets", { key, units }), restock);
        const added = sent.some(({ result }) => result.added);
        if (added) history.restocks.push({ units, startedAt: sent[0].startedAt, endedAt: time++ });
      } else if (next < 0.5) {
        const segments = 1 + upTo(12);
        await restock((by) => by.set("tickets", { segments }));
      } else if (next < 0.7) {
        history.readings.push(await timed((by) => by.read("tickets")));
      } else if (next < 0.85) {
        await persist((by) => by.sweep());
      }
    }
  }
  await Promise.all(range(6).map(shopper));
  services.heal();
  freeze(1000);
  await counter.sweep();

  const { segment, key: records } = await stored();
  const { reservations, restocks, readings } = history;
  for (const one of reservations) {
    one.state = (await counter.readReservation("tickets", one.key))?.state;
    expect(possibleStates(one), one.key).toContain(one.state);
    const repeat = one.state && (await counter.reserve("tickets", { key: one.key, quantity: one.quantity }));
    if (repeat) expect(repeat).toMatchObject({ granted: holds(one), repeated: true });
  }

  const sold = total(reservations.filter(holds).map(({ quantity }) => quantity));
  expect(total(segment.map(({ units }) => units)) + sold).toBe(STOCKED + total(restocks.map(({ units }) => units)));
  expect(Math.min(...segment.map(({ units }) => units))).toBeGreaterThanOrEqual(0);
  expect(total(records.filter(({ standing }) => standing === "reserved").map(({ quantity }) => quantity))).toBe(sold);

  const changes = [...restocks, ...reservations.flatMap(changesBy)];
  const refusals = reservations.flatMap(({ answers, quantity }) =>
    answers.filter(({ result }) => !result.granted && !result.repeated).map((answer) => ({ ...answer, quantity })),
  );
  for (const refusal of refusals) expect(boundsDuring(refusal, changes).least).toBeLessThan(refusal.quantity);
  for (const reading of readings) {
    const { least, most } = boundsDuring(reading, changes);
    expect(reading.result.left).toBeGreaterThanOrEqual(least);
    expect(reading.result.left).toBeLessThanOrEqual(most);
  }

  const reached = (state) => reservations.filter((one) => one.state === state).length;
  const counts = [faults.count, refusals.length, restocks.length, reached("confirmed"), reached("expired")];
  expect(Math.min(...counts), counts.join()).toBeGreaterThan(0);
});

function injectFaults(seed) {
  const luck = seeded(seed);
  const faults = { dead: new Set(), count: 0 };
  services.table.intercept(({ caller, operation }) => {
    if (faults.dead.has(caller)) return "reset";
    // A sweep makes 33 queries, and would seldom outlive them.
    const draw = operation === "Query" ? 1 : luck();
    if (draw > 0.2) return undefined;
    faults.count++;
    if (draw > 0.02) return FAULTS[Math.floor(luck() * FAULTS.length)];
    // Killed just before or just after this call: nothing more of that container reaches anything.
    if (caller.startsWith("shopper")) faults.dead.add(caller);
    return draw > 0.01 ? "reset" : "drop-reply";
  });
  services.bridge.intercept(({ caller }) => (faults.dead.has(caller) ? "reset" : undefined));
  return faults;
}

const holds = ({ state }) => state === "held" || state === "confirmed";
const overlaps = (a, b) => a.startedAt < b.endedAt && b.startedAt < a.endedAt;

/** How a reservation can have ended, going by what its shopper was told. */
function possibleStates({ answers, expiresIn, confirmation, releasedAt }) {
  if (confirmation === "expired") return ["expired"];
  const expiry = expiresIn && confirmation !== "confirmed" ? ["expired"] : [];
  // It can expire between a lost reply and the repeat.
  if (!answers.some(({ result }) => result.granted)) return [undefined, ...expiry];
  if (releasedAt) return ["released", ...expiry];
  return expiry.length > 0 ? expiry : [confirmation ?? "held"];
}

/** The changes of the total that a reservation made, each with the times between which it happened. */
function changesBy({ state, quantity, startedAt, endedAt, releaseStartedAt, releasedAt = NEVER }) {
  if (!state) return [];
  const taken = { units: -quantity, startedAt, endedAt };
  if (holds({ state })) return [taken];
  return [
    taken,
    { units: quantity, startedAt: state === "expired" ? startedAt : releaseStartedAt, endedAt: releasedAt },
  ];
}

function boundsDuring(call, changes) {
  const unitsOf = (some) => some.map(({ units }) => units);
  const before = STOCKED + total(unitsOf(changes.filter(({ endedAt }) => endedAt < call.startedAt)));
  const meanwhile = unitsOf(changes.filter((change) => overlaps(change, call)));
  return {
    least: before + total(meanwhile.filter((units) => units < 0)),
    most: before + total(meanwhile.filter((units) => units > 0)),
  };
}
