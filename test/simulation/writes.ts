import { BatchWriteItemCommand, DeleteItemCommand, PutItemCommand, UpdateItemCommand } from "@aws-sdk/client-dynamodb";
import type { App } from "./app.ts";
import type { Cloud, Errand } from "./cloud.ts";
import { KILLED } from "./container.ts";
import type { Change, Duty } from "./history.ts";
import { CATEGORIES, judgeFailure, type Keys } from "./reads.ts";
import type { Write } from "./scenario.ts";

interface TableWrite extends Errand {
  readonly kind: Write;
  readonly ids: readonly string[];
  /** How long the table's stream was when it began. */
  readonly from: number;
  /** What its caller was told. Missing if the caller was killed. */
  written?: string;
}

/** Makes the writes, tells the history when each is owed, and holds the library to what it said of them. */
export class Writes {
  readonly #cloud: Cloud;
  readonly #keys: Keys;
  readonly #tableWrites: TableWrite[] = [];

  constructor(cloud: Cloud, keys: Keys) {
    this.#cloud = cloud;
    this.#keys = keys;
  }

  async request(app: App): Promise<void> {
    const { world, scenario } = this.#cloud;
    const drawn = world.chance.pick(scenario.writes);
    const kind = drawn.startsWith("attached") && !app.db ? "put" : drawn;
    const wait = kind.startsWith("attached") || !world.chance.happens(scenario.withoutWaiting);
    const waitsBefore = app.cache?.stats().writesWaited;
    try {
      world.trace?.(`${app.container.name}: ${kind} begins`);
      const duties = await this.#write(app, kind, { wait });
      world.trace?.(`${app.container.name}: ${kind} returns${wait ? "" : " without waiting"}`);
      world.count("writes");
      world.count(`write: ${kind}`);
      if (wait && app.cache?.stats().writesWaited === waitsBefore) world.count("write: had no need to wait");
      const owe = () => {
        for (const duty of duties) duty();
      };
      if (wait) owe();
      else world.spawn(async () => (await app.container.invoke(() => app.cache.settled())) === KILLED || owe());
    } catch (error) {
      if (error?.code === "CONDITION_FAILED" || error?.code === "NOT_FOUND") world.count(`refused: ${error.code}`);
      else judgeFailure(this.#cloud, error);
    }
  }

  /** By another program, which knows nothing of the cache. */
  outside(id: string): Change[] {
    const cloud = this.#cloud;
    const errand: Errand = { changes: [] };
    const { stamp, category } = this.#item(id);
    const changed = { id: { S: id }, stamp: { N: String(stamp) }, category: { S: category } };
    const put = { ...changed, born: changed.stamp };
    const updated = { ...put, ...cloud.table.items.get(id), ...changed };
    const item = cloud.world.chance.pick([put, updated, updated, undefined]);
    cloud.table.write(id, item, cloud.recorder(errand));
    return errand.changes;
  }

  /** Call it once no request is on its way any more: one that was given up on may still land. */
  judge(): void {
    const { world } = this.#cloud;
    for (const write of this.#tableWrites) {
      if (write.written === undefined && write.changes.length > 0) world.count("write: killed after its commit");
      for (const id of write.ids) {
        const [first, second] = write.changes.filter((change) => change.id === id);
        const lie = first && write.written === "no";
        if (second) world.fail(`applied twice: ${write.kind} of ${id}`);
        else if (lie) world.fail(`false outcome: ${write.kind} of ${id} was stored, and said "no"`);
      }
    }
  }

  #item(id: string) {
    const { history, world } = this.#cloud;
    const stamp = history.newStamp();
    // Only a write of the whole item changes `born`.
    return { id, stamp, born: stamp, category: world.chance.pick(CATEGORIES) };
  }

  /** Returns what every later read owes to the write. */
  async #write(app: App, kind: Write, options: { wait: boolean }): Promise<Duty[]> {
    const { history, world } = this.#cloud;
    const { items, rates, cache } = app;
    const id = kind === "create" ? `new${this.#keys.created++}` : this.#keys.hot();
    const item = this.#item(id);
    const toTable = (call: () => Promise<unknown>, ids = [id]) => this.#toTable(kind, ids, call);
    const behindItsBack = async (duties: Duty[], invalidation: Promise<void>) => invalidation.then(() => duties);
    const outside = () => this.outside(this.#keys.any());
    const newRate = () => [history.of("rates", id).add(world.chance.happens(0.2) ? undefined : item.stamp)];
    switch (kind) {
      case "put":
      case "create":
        return toTable(() => items.put(item, options));
      case "putIf":
        return toTable(() => items.put(item, { ...options, if: (current) => Number(current?.stamp ?? 0) % 3 === 0 }));
      case "putMany": {
        const other = this.#item(this.#keys.any());
        return toTable(() => items.putMany([item, other], options), [...new Set([id, other.id])]);
      }
      case "update":
        return toTable(() => items.update({ id }, { stamp: item.stamp, category: item.category }, options));
      case "increment":
        return toTable(() =>
          items.update(
            { id },
            (current) => ({ ...item, born: current?.born ?? item.born, follows: current?.stamp ?? 0 }),
            options,
          ),
        );
      case "delete":
        return toTable(() => items.delete({ id }, options));
      case "outside":
        outside();
        return [];
      case "outsideThenInvalidate":
      case "outsideThenClear": {
        const changes = outside();
        const keys = changes.map((change) => ({ id: change.id }));
        const duties = changes.map(({ duty }) => duty);
        return behindItsBack(
          duties,
          kind === "outsideThenClear" ? items.clear(options) : items.invalidate(keys, options),
        );
      }
      case "rateByKey":
        return behindItsBack(newRate(), rates.invalidate(id, options));
      case "rateByTag":
        return behindItsBack(newRate(), cache.invalidateTag("rates", options));
      case "rateByClear":
        return behindItsBack(newRate(), rates.clear(options));
      case "quoteByTag":
        return behindItsBack([history.of("quotes", id).add(item.stamp)], cache.invalidateTag(`quote:${id}`, options));
      default:
        return this.#throughSdk(app, kind, item);
    }
  }

  /** The SDK's own retries may apply such a write twice, so only its visibility is judged. */
  async #throughSdk({ db }: App, kind: Write, { id, stamp, category }): Promise<Duty[]> {
    const [TableName, Key] = ["items", { id: { S: id } }];
    const Item = { ...Key, stamp: { N: String(stamp) }, born: { N: String(stamp) }, category: { S: category } };
    const update = {
      UpdateExpression: "SET stamp = :s, category = :c",
      ExpressionAttributeValues: { ":s": Item.stamp, ":c": Item.category },
    };
    const command = {
      attachedPut: () => new PutItemCommand({ TableName, Item }),
      attachedUpdate: () => new UpdateItemCommand({ TableName, Key, ...update }),
      attachedDelete: () => new DeleteItemCommand({ TableName, Key }),
      attachedBatch: () => new BatchWriteItemCommand({ RequestItems: { items: [{ PutRequest: { Item } }] } }),
    }[kind]();
    const errand: Errand = { changes: [] };
    await this.#cloud.errand.run(errand, () => db.send(command));
    return errand.changes.map(({ duty }) => duty);
  }

  async #toTable(kind: Write, ids: readonly string[], call: () => Promise<unknown>): Promise<Duty[]> {
    const { world, history, errand, changes } = this.#cloud;
    const write: TableWrite = { kind, ids, changes: [], from: changes.length };
    this.#tableWrites.push(write);
    const wasAbsent = !this.#cloud.table.items.has(ids[0]);
    // Even a delete that finds nothing to do must leave no older value to be read.
    const soFar = ids.map((id) => history.of("items", id).dutyNow());
    try {
      await errand.run(write, call);
      write.written = "yes";
    } catch (error) {
      write.written = error?.written;
      world.count(`written: ${write.written}`);
      if (!write.written) world.fail(`false outcome: ${kind} threw without saying what it wrote: ${error?.stack}`);
      throw error;
    } finally {
      if (write.written === "yes") this.#judgeSuccess(write, wasAbsent);
    }
    return [...soFar, ...ids.flatMap((id) => write.changes.find((change) => change.id === id)?.duty ?? [])];
  }

  #judgeSuccess({ kind, ids, changes, from }: TableWrite, wasAbsent: boolean): void {
    const { world } = this.#cloud;
    for (const id of ids) {
      const own = changes.find((change) => change.id === id);
      // A delete may take effect unseen, just before another write that removes or replaces the whole item.
      const sweptAway = ({ id: other, before, after }: Change) =>
        other === id && (!after || after.born?.N !== before?.born?.N);
      if (!own && !(kind === "delete" && (wasAbsent || this.#cloud.changes.slice(from).some(sweptAway)))) {
        world.fail(`false outcome: ${kind} of ${id} said "yes", and was not stored`);
      }
      const basis = Number(own?.before?.stamp?.N ?? 0);
      if (own && kind === "increment" && Number(own.after?.follows?.N) !== basis) {
        world.fail(`lost update: an update of ${id} was computed from another item than the one that it replaced`);
      }
      if (own && kind === "putIf" && basis % 3 !== 0) world.fail(`false outcome: ${id} did not meet the condition`);
    }
  }
}
