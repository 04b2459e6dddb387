// Which keys to watch. Any choice is safe, so this is tuning: a watch saves its readers a round trip, and costs each
// writer of that key a lease. So a container asks for one only if it reads often enough for its lease to matter, and the
// key is not likely to be written soon.

/** Reads of one key that are closer together than this are taken for one request's. */
const REQUEST_MS = 50;
/** A container is busy once it has read for this long with no pause as long as a lease, and stays so for a while. */
const BUSY_AFTER_MS = 200;
const BUSY_FOR_LEASES = 20;

/** The next pause between reads is expected to be up to this many times the last. */
const PAUSE_GROWTH = 1.25;
/** Each renewal that comes early brings the next one forward, so this bounds the extra calls. */
const MOST_OF_LEASE_AHEAD = 0.25;

/** How often one version of a key must be read before it is watched, unless its kind is known to be steady. */
const HOT_READS = 5;
const HOT_READS_IF_RESTLESS = 12;

const MAX_KINDS = 16;
const MIN_REREADS = 4;
const MOST_CHANGED = 0.4;
const MOST_WRITTEN = 0.08;
/** A kind is steady only if it would be after this many more writes, so a few reads that happen to see none prove nothing. */
const UNSEEN_WRITES = 2;
/** Counts are halved at this many reads, so that a kind can change its ways. */
const REMEMBERED_READS = 512;

/** How often a container reads, among all its tables and loaders that have one lease. */
export class Pace {
  readonly #leaseMs: number;
  #lastReadAt = Number.NEGATIVE_INFINITY;
  #lastPauseMs = 0;
  #runStartedAt = 0;
  #busyUntil = 0;

  constructor(leaseMs: number) {
    this.#leaseMs = leaseMs;
  }

  noteRead(now: number): void {
    this.#lastPauseMs = now - this.#lastReadAt;
    if (this.#lastPauseMs >= this.#leaseMs) this.#runStartedAt = now;
    this.#lastReadAt = now;
  }

  /** Whether a lease with this much left is near its end, and will probably be over by the next read. */
  expectsNoReadWithin(leftMs: number): boolean {
    return leftMs < PAUSE_GROWTH * this.#lastPauseMs && leftMs < MOST_OF_LEASE_AHEAD * this.#leaseMs;
  }

  isBusy(now: number): boolean {
    if (this.#lastReadAt - this.#runStartedAt >= BUSY_AFTER_MS)
      this.#busyUntil = this.#lastReadAt + BUSY_FOR_LEASES * this.#leaseMs;
    return now < this.#busyUntil;
  }
}

/** What a container has seen of keys that start alike, such as all that start with "CART#". */
export class Kind {
  #reads = 0;
  #rereads = 0;
  #changes = 0;
  #ownWrites = 0;

  /** Undefined until enough has been seen. */
  get steady(): boolean | undefined {
    if (this.#ownWrites > Math.max(1, MOST_WRITTEN * this.#reads)) return false;
    if (this.#rereads < MIN_REREADS) return undefined;
    if (this.#changes >= MOST_CHANGED * this.#rereads) return false;
    return this.#ownWrites + UNSEEN_WRITES <= MOST_WRITTEN * this.#reads || undefined;
  }

  /** A request's first read of a key. */
  noteRead(found: "new" | "unchanged" | "changed"): void {
    if (found !== "new") this.#rereads++;
    if (found === "changed") this.#changes++;
    if (++this.#reads < REMEMBERED_READS) return;
    this.#reads /= 2;
    this.#rereads /= 2;
    this.#changes /= 2;
    this.#ownWrites /= 2;
  }

  noteOwnWrite(): void {
    this.#ownWrites++;
  }
}

/** What a container has seen of one key. It passes from one copy of the key to the next. */
export class Interest {
  readonly kind: Kind;
  /** It has been in the fleet's hot set. */
  wasListed = false;
  #requestAt: number;
  #askedAt: number;
  /** How often the version that is held has been asked for in a row. */
  #reads = 1;

  constructor(kind: Kind, now: number) {
    this.kind = kind;
    this.#requestAt = now;
    this.#askedAt = now;
    kind.noteRead("new");
  }

  noteAnswer(now: number, changed: boolean): void {
    if (changed) this.#reads = 1;
    if (!changed && now - this.#requestAt < REQUEST_MS) return;
    this.#requestAt = now;
    this.kind.noteRead(changed ? "changed" : "unchanged");
  }

  /** Notes a read that has to ask Redis. A read counts only if a lease could have spared it that. */
  isHot(now: number, busy: boolean, leaseMs: number): boolean {
    this.#reads = busy || now - this.#askedAt < leaseMs ? this.#reads + 1 : 1;
    this.#askedAt = now;
    return this.#reads >= (this.kind.steady === false ? HOT_READS_IF_RESTLESS : HOT_READS);
  }
}

/** The kinds of one table's or loader's keys. */
export class Kinds {
  readonly #byWord = new Map<string, Kind>();
  readonly #rest = new Kind();

  /** A kind is named by the word that a key starts with. Hex digits are not a word, and neither are very many others. */
  of(name: string): Kind {
    const word = /^[a-z]*[g-z][a-z]*(?=[^a-z])/i.exec(name.slice(0, 32))?.[0];
    if (word === undefined) return this.#rest;
    if (!this.#byWord.has(word) && this.#byWord.size < MAX_KINDS) this.#byWord.set(word, new Kind());
    return this.#byWord.get(word) ?? this.#rest;
  }
}
