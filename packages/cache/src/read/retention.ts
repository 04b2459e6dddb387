import { LRUCache } from "lru-cache";

export interface Retained {
  /** A hex hash that names the entry. */
  readonly digest: string;
  /** A whole number above 0. */
  readonly bytes: number;
  /** Starts at 0 and belongs to `Retention`: the time of the last use, with unspent hits in the two low bits. */
  lastUse: number;
}

export interface RetentionLimits {
  readonly maxItems: number;
  readonly maxBytes: number;
}

interface Resident<Entry> {
  readonly entry: Entry;
  /** Separate occasions on which it was wanted. A burst of hits counts once. */
  visits: number;
  /** Its `lastUse` at the latest use that was followed by an eviction and a return, or that ended a burst. Else 0. */
  provenAt: number;
}

interface Ghost {
  readonly visits: number;
  readonly lastUse: number;
  readonly area: "window" | "main";
  /** How many entries had been evicted from that area. */
  readonly evictions: number;
}

type Queue<Entry> = LRUCache<string, Resident<Entry>>;

const MAX_HITS = 0b11;
const TICK = MAX_HITS + 1;
const MAX_VISITS = 3;
const GHOSTS_PER_ITEM = 2;
const MIN_WINDOW_SHARE = 0.01;
const MAX_WINDOW_SHARE = 0.99;
/** A miss is near if an area larger by this share of memory would have made it a hit. */
const NEAR_MISS_SHARE = 0.05;
/** How many items a near miss moves from one area to the other. */
const WINDOW_STEP = 3;
/** A large entry's size is mostly forgotten once this many memories' worth of others have been added. */
const SIZE_FADE_TURNOVERS = 4;

/**
 * Decides which entries stay in memory.
 *
 * The layout is W-TinyLFU's: a new entry starts in a window, and on leaving it must beat the main area's next victim.
 * It wins if it has had more visits, or if it has proven itself since the victim's last use: by a burst of hits or,
 * as in LIRS, by being used, evicted and wanted again. A scan does none of these, and a loop larger than memory keeps
 * the part that it has. Ghosts of evicted entries stand in for the sketch, and also size the window: whichever area
 * just failed to keep a wanted entry grows.
 *
 * As in S3-FIFO, a hit only notes itself in its entry. Queues are reordered when room is needed.
 */
export class Retention<Entry extends Retained> {
  readonly #limits: RetentionLimits;
  readonly #onRemove: (entry: Entry) => void;
  readonly #window: Queue<Entry>;
  readonly #main: Queue<Entry>;
  readonly #ghosts: LRUCache<string, Ghost>;
  readonly #evictions = { window: 0, main: 0 };
  #windowShare = MIN_WINDOW_SHARE;
  /** The window keeps room for this much, or each large arrival would evict from the main area uncontested. */
  #largestRecentBytes = 0;
  #clock = 0;

  /** `onRemove` is called once for each added entry, as it leaves for whatever reason. */
  constructor(limits: RetentionLimits, onRemove: (entry: Entry) => void) {
    this.#limits = limits;
    this.#onRemove = onRemove;
    // Unlike `max`, `maxSize` allocates nothing in advance, which keeps a cold start short.
    const options = { maxSize: limits.maxBytes, sizeCalculation: ({ entry }: Resident<Entry>) => entry.bytes };
    this.#window = new LRUCache(options);
    this.#main = new LRUCache(options);
    this.#ghosts = new LRUCache({ maxSize: GHOSTS_PER_ITEM * limits.maxItems, sizeCalculation: () => 1 });
  }

  get items(): number {
    return this.#window.size + this.#main.size;
  }

  get bytes(): number {
    return this.#window.calculatedSize + this.#main.calculatedSize;
  }

  /**
   * Counts as a use. An entry with the same digest is removed, and the new one takes over its history. The new one
   * is always kept for now, unless it alone is over the byte limit.
   */
  add(entry: Entry): void {
    let queue = this.#main.has(entry.digest) ? this.#main : this.#window;
    const replaced = queue.peek(entry.digest);
    if (replaced) {
      queue.delete(entry.digest);
      if (replaced.entry !== entry) this.#onRemove(replaced.entry);
    }
    if (entry.bytes > this.#limits.maxBytes) {
      this.#onRemove(entry);
      return;
    }

    const resident = replaced ? this.#succeed(replaced, entry) : this.#welcome(entry);
    // One that comes back and would win anyway leaves the window to those that still need it.
    const victim = resident.provenAt > 0 && !replaced ? this.#nextOut(this.#main) : undefined;
    if (victim && resident.provenAt > victim.entry.lastUse) queue = this.#main;
    this.#makeRoom(entry.bytes, queue);
    queue.set(entry.digest, resident);
  }

  /** Notes a hit. */
  touch(entry: Entry): void {
    this.#clock += TICK;
    entry.lastUse = this.#clock + Math.min(MAX_HITS, (entry.lastUse & MAX_HITS) + 1);
  }

  peek(digest: string): Entry | undefined {
    return (this.#main.peek(digest) ?? this.#window.peek(digest))?.entry;
  }

  #succeed(replaced: Resident<Entry>, entry: Entry): Resident<Entry> {
    entry.lastUse = replaced.entry.lastUse;
    this.touch(entry);
    return { ...replaced, entry };
  }

  #welcome(entry: Entry): Resident<Entry> {
    this.#clock += TICK;
    entry.lastUse = this.#clock;
    const ghost = this.#ghosts.peek(entry.digest);
    if (!ghost) return { entry, visits: 1, provenAt: 0 };

    this.#ghosts.delete(entry.digest);
    if (this.#evictions[ghost.area] - ghost.evictions < NEAR_MISS_SHARE * this.items) {
      const share = this.#windowShare + (ghost.area === "window" ? WINDOW_STEP : -WINDOW_STEP) / this.items;
      this.#windowShare = Math.max(MIN_WINDOW_SHARE, Math.min(MAX_WINDOW_SHARE, share));
    }
    return { entry, visits: Math.min(MAX_VISITS, ghost.visits + 1), provenAt: ghost.lastUse };
  }

  #makeRoom(bytes: number, destination: Queue<Entry>): void {
    const { maxItems, maxBytes } = this.#limits;
    this.#largestRecentBytes = Math.max(
      bytes,
      this.#largestRecentBytes * (1 - 1 / (SIZE_FADE_TURNOVERS * (this.items + 1))),
    );
    const windowBytes = Math.max(this.#windowShare * maxBytes, this.#largestRecentBytes);
    const arriving = destination === this.#window ? 1 : 0;
    for (;;) {
      const memoryIsFull = this.items >= maxItems || this.bytes + bytes > maxBytes;
      const windowIsFull =
        this.#window.size + arriving > this.#windowShare * maxItems ||
        this.#window.calculatedSize + arriving * bytes > windowBytes;
      const candidate = windowIsFull ? this.#nextOut(this.#window) : undefined;

      if (memoryIsFull) {
        // A winner stays where it is until there is room, so a large one has to beat every entry that it displaces.
        const victim = this.#nextOut(this.#main);
        if (victim && (!candidate || beats(candidate, victim))) this.#evict("main");
        else this.#evict("window");
      } else if (candidate && this.#main.calculatedSize + candidate.entry.bytes <= maxBytes - windowBytes) {
        // The gap that a large loser leaves is the window's. Otherwise a scan of mixed sizes would pass uncontested.
        this.#window.pop();
        this.#main.set(candidate.entry.digest, candidate);
      } else {
        return;
      }
    }
  }

  /** Sends entries with unspent hits round again, and returns the first without, which is then the oldest. */
  #nextOut(queue: Queue<Entry>): Resident<Entry> | undefined {
    for (;;) {
      const oldest = queue.rvalues().next().value as Resident<Entry> | undefined;
      const hits = (oldest?.entry.lastUse ?? 0) & MAX_HITS;
      if (!oldest || hits === 0) return oldest;
      // In the main area each hit buys a round. In the window they buy one together, and several prove the entry.
      oldest.entry.lastUse -= queue === this.#window ? hits : 1;
      if (queue === this.#window && hits > 1) oldest.provenAt = oldest.entry.lastUse;
      oldest.visits = Math.min(MAX_VISITS, oldest.visits + 1);
      queue.get(oldest.entry.digest);
    }
  }

  #evict(area: Ghost["area"]): void {
    const { entry, visits } = (area === "window" ? this.#window : this.#main).pop() as Resident<Entry>;
    this.#ghosts.set(entry.digest, { visits, lastUse: entry.lastUse, area, evictions: ++this.#evictions[area] });
    // When bytes are the tighter limit, fewer entries fit than `maxItems`.
    while (this.#ghosts.size > GHOSTS_PER_ITEM * (this.items + 1)) this.#ghosts.pop();
    this.#onRemove(entry);
  }
}

function beats(candidate: Resident<Retained>, victim: Resident<Retained>): boolean {
  return candidate.visits > victim.visits || candidate.provenAt > victim.entry.lastUse;
}
