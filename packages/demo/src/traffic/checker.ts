/** What a key holds, or undefined for absence. No two writes of a key may store the same text. */
export type Value = string | undefined;

export interface Write {
  /** It is in the table, though readers need not see it yet. */
  stored(): void;
  /** Every read that begins from now on must see it, or a later one. */
  returned(): void;
  /** It was not stored, and never will be. */
  refused(): void;
}

interface Candidate {
  value: Value;
  beganAt: number;
  /** Infinity while it may still land. */
  storedAt: number;
}

/** A key's writes in the order in which they began. Only running reads hold on to the older links. */
interface Link {
  write?: Candidate;
  next?: Link;
}

interface Key {
  /** What a read that begins now may return. Replaced and never changed, so that a running read keeps its own. */
  candidates: readonly Candidate[];
  last: Link;
}

/**
 * Judges reads against the promise, from the order in which calls began and returned. It knows nothing of the cache.
 *
 * A value is ruled out once a write that began after it was stored has returned. Of two writes that overlap, either may
 * be the later one, and a write with an unknown outcome may land at any time. Every key starts out absent.
 */
export class Checker {
  readonly #keys = new Map<string, Key>();
  #clock = 0;

  /** Call it before the write is sent. */
  beginWrite(id: string, value: Value): Write {
    const key = this.#keys.get(id) ?? this.#add(id);
    const write = { value, beganAt: ++this.#clock, storedAt: Infinity };
    key.candidates = [...key.candidates, write];
    key.last.next = { write };
    key.last = key.last.next;
    return {
      stored: () => this.#store(write),
      returned: () => this.#enforce(key, write),
      refused: () => {
        key.candidates = key.candidates.filter((other) => other !== write);
      },
    };
  }

  /** As `returned`, for a write that only the stream makes visible: an outside one, or one whose writer died. */
  cover(id: string, value: string): void {
    const key = this.#keys.get(id);
    const write = key?.candidates.find((candidate) => candidate.value === value);
    if (key && write) this.#enforce(key, write);
  }

  /** Call it before the read is sent. The function that it returns says whether an answer keeps the promise. */
  beginRead(id: string): (answer: Value) => boolean {
    const { candidates, last } = this.#keys.get(id) ?? this.#add(id);
    return (answer) => {
      for (let link = last.next; link; link = link.next) if (link.write?.value === answer) return true;
      return candidates.some(({ value }) => value === answer);
    };
  }

  #add(id: string): Key {
    const key = { candidates: [{ value: undefined, beganAt: 0, storedAt: 0 }], last: {} };
    this.#keys.set(id, key);
    return key;
  }

  #store(write: Candidate): void {
    write.storedAt = Math.min(write.storedAt, ++this.#clock);
  }

  #enforce(key: Key, write: Candidate): void {
    this.#store(write);
    key.candidates = key.candidates.filter(({ storedAt }) => storedAt > write.beganAt);
  }
}
