import { AsyncLocalStorage } from "node:async_hooks";
import { check } from "../checks.ts";
import type { Clock } from "../clock.ts";
import { readable } from "../coherence/names.ts";
import type { Dynamo } from "../dynamo/dynamo.ts";
import { UnstaleError } from "../errors.ts";
import type {
  Attempted,
  Fence,
  Grant,
  Guard,
  ItemLocks,
  LockOptions,
  LockRequest,
  LockTimes,
  Mode,
  Work,
} from "../lock-contract.ts";
import { lockTimesOf } from "../lock-contract.ts";
import { FenceRecord } from "./fence.ts";
import { Hold } from "./hold.ts";
import type { LineParts } from "./line.ts";
import { Scope } from "./scope.ts";

// Redis decides whose turn it is, but a freeze, a flush or a failover can leave two callers who each believe that it is
// theirs. So safety rests on the control table: each writer draws a fence before its callback starts, which cancels all
// earlier ones, and a fenced write checks its fence in the transaction that writes. Work that is not fenced has only
// the signal, and the error afterwards. test/locks/history.test.ts holds both halves of that.

const MAX_KEY_CHARS = 1024;
const NEEDS_CONTROL_TABLE = "a fence needs the control table; set UNSTALE_CONTROL_TABLE, or pass `controlTable`";

interface LockParts extends LineParts {
  readonly clock: Clock;
  readonly dynamo: Dynamo;
  readonly settings: { readonly controlTable: string | undefined };
}

type OneLockRequest = LockRequest & { readonly keys: readonly [string] };

export class Locks implements ItemLocks {
  readonly #parts: LockParts;
  /** The callbacks that the running code is inside, outermost first. */
  readonly #enclosing = new AsyncLocalStorage<readonly { key: string; scope: Scope }[]>();
  readonly #holders = new WeakMap<Fence, Hold>();

  constructor(parts: LockParts) {
    this.#parts = parts;
  }

  async with<T>(mode: Mode, key: string, options: LockOptions, work: Work<Grant, T>): Promise<T> {
    return this.#insist(this.#named(mode, key, lockTimesOf(options)), work);
  }

  async try<T>(mode: Mode, key: string, options: LockOptions, work: Work<Grant, T>): Promise<Attempted<T>> {
    return this.#attempt(this.#named(mode, key, lockTimesOf(options, "0ms")), work);
  }

  writingItem<T>(table: string, id: string, times: LockTimes, work: Work<Grant, T>): Promise<T> {
    const keys = [this.#itemKey(table, id)] as const;
    return this.#insist({ ...times, keys, mode: "write", label: `the lock on an item of ${table}` }, work);
  }

  /** It cancels no fence: each item is read whole, whoever writes. */
  async readingItems<T>(table: string, ids: readonly string[], times: LockTimes, load: () => Promise<T>): Promise<T> {
    const keys = ids.map((id) => this.#itemKey(table, id)).filter((key) => !this.#scopeOn(key));
    if (keys.length === 0) return load();
    const request: LockRequest = { ...times, keys, mode: "read", label: `the lock on an item of ${table}` };
    const hold = await Hold.take(this.#parts, request, this.#parts.runtime.monotonicMs() + times.waitMs);
    if (!hold) throw busy(request);
    return load().finally(() => hold.release());
  }

  guard(fence: Fence): Guard {
    const { dynamo, prefix, settings } = this.#parts;
    check(
      typeof fence?.id === "string" && fence.id.startsWith(`${prefix}lock`) && Number.isSafeInteger(fence.number),
      "fence must be the `fence` that withLock or tryLock gave its callback, in this namespace",
    );
    check(settings.controlTable, NEEDS_CONTROL_TABLE);
    return {
      check: new FenceRecord(dynamo, settings.controlTable, fence.id).conditionCheck(fence.number),
      refuse: () => {
        this.#holders.get(fence)?.lose("it has been granted to another");
        return new UnstaleError("LOCK_LOST", "the write was refused: its fence's lock has been granted to another");
      },
    };
  }

  #named(mode: Mode, key: string, times: LockTimes): OneLockRequest {
    if (typeof key !== "string" || key === "" || key.length > MAX_KEY_CHARS || !key.isWellFormed()) {
      throw new UnstaleError("INVALID_KEY", "a lock's key must be a string of 1 to 1,024 valid Unicode characters");
    }
    return {
      ...times,
      keys: [`${this.#parts.prefix}lock${readable(key)}`],
      mode,
      label: `lock ${JSON.stringify(key)}`,
    };
  }

  #itemKey(table: string, id: string): string {
    return `${this.#parts.prefix}lock/${table}${readable(id)}`;
  }

  #scopeOn(lockKey: string): Scope | undefined {
    return this.#enclosing.getStore()?.findLast(({ key, scope }) => key === lockKey && scope.open)?.scope;
  }

  async #insist<T>(request: OneLockRequest, work: Work<Grant, T>): Promise<T> {
    const attempted = await this.#attempt(request, work);
    if (!attempted.acquired) throw busy(request);
    return attempted.value;
  }

  async #attempt<T>(request: OneLockRequest, work: Work<Grant, T>): Promise<Attempted<T>> {
    check(typeof work === "function", `a lock needs a callback after its options; got ${typeof work}`);
    const [key] = request.keys;
    const outer = this.#scopeOn(key);
    const scope = await (outer ? this.#reenter(outer, request) : this.#acquire(request));
    if (!scope) return { acquired: false };
    const { hold } = scope.granted;
    const enclosing = [...(this.#enclosing.getStore() ?? []).filter((one) => one.scope.open), { key, scope }];
    const [result] = await Promise.allSettled([
      this.#enclosing.run(enclosing, async () => {
        if (!hold.isHeld()) throw hold.signal.reason;
        return work(grantOf(scope));
      }),
    ]);
    hold.isHeld();
    await scope.close();
    if (result.status === "rejected") throw explained(result.reason, hold.signal);
    hold.signal.throwIfAborted();
    return { acquired: true, value: result.value };
  }

  async #acquire(request: OneLockRequest): Promise<Scope | undefined> {
    const { dynamo, runtime, settings } = this.#parts;
    const [id] = request.keys;
    const record = settings.controlTable ? new FenceRecord(dynamo, settings.controlTable, id) : undefined;
    const giveUpAt = runtime.monotonicMs() + request.waitMs;
    do {
      const hold = await Hold.take(this.#parts, request, giveUpAt);
      if (!hold) break;
      await record?.draw(hold, request.mode).catch(async (error) => {
        await hold.release();
        throw error;
      });
      if (hold.isHeld()) {
        const fence = record && Object.freeze({ id, number: hold.lastFence as number });
        if (fence) this.#holders.set(fence, hold);
        return new Scope({ hold, fence }, request.mode, () => hold.release());
      }
      // Lost before the work began, so there is no harm in getting in line again.
      await hold.release();
    } while (runtime.monotonicMs() < giveUpAt);
    return undefined;
  }

  async #reenter(outer: Scope, { mode, waitMs, label }: LockRequest): Promise<Scope | undefined> {
    if (mode === "write" && outer.mode === "read") {
      throw new UnstaleError(
        "LOCK_UPGRADE",
        `${label} is held here for reading, and two readers that upgrade would deadlock; take it for writing first`,
      );
    }
    const turn = outer.takeTurn(mode);
    try {
      await this.#parts.clock.within(waitMs, turn.ready);
      return new Scope(outer.granted, mode, turn.end);
    } catch {
      await turn.end();
      return undefined;
    }
  }
}

function grantOf({ mode, granted }: Scope): Grant {
  const { signal } = granted.hold;
  if (mode === "read") return { signal } as Grant;
  return {
    signal,
    // Never undefined, which would turn a fenced write into a plain one without a word.
    get fence() {
      check(granted.fence, NEEDS_CONTROL_TABLE);
      return granted.fence;
    },
  };
}

function busy({ label, waitMs }: LockRequest): UnstaleError {
  return new UnstaleError("LOCK_BUSY", `${label} could not be taken within its wait of ${waitMs}ms`);
}

/** A callback whose signal was aborted may throw anything, and its caller must still learn that the lock was lost. */
function explained(error: unknown, signal: AbortSignal): unknown {
  if (!signal.aborted || (error instanceof UnstaleError && error.code === "LOCK_LOST")) return error;
  return new UnstaleError("LOCK_LOST", (signal.reason as Error).message, { cause: error });
}
