import { BloomFilter, Hashing } from "bloom-filters";
import { SOURCE_CHARS } from "../coherence/digests.ts";

// Imported only to build or copy a filter, which keeps the package out of a cold start.

/** Takes both hashes from a key's digest, so that Lua and the log can find the same bits without the key. */
class DigestHashing extends Hashing {
  override hashTwice(digest: string): { first: number; second: number } {
    const half = (at: number): number => Number.parseInt(digest.slice(at, at + 8), 16);
    return { first: half(SOURCE_CHARS), second: half(SOURCE_CHARS + 8) };
  }
}

interface Dimensions {
  /** A multiple of 24, so that three bytes here are four characters in Redis. */
  readonly bits: number;
  readonly hashes: number;
}

/** A filter as the package exports it. */
interface Exported {
  readonly _size: number;
  readonly _nbHashes: number;
  readonly _filter: { readonly size: number; readonly content: string };
}

const PRINTABLE = 0x40;
/** The number of hashes depends on the rate alone, and the bits grow in step with the keys. */
const SAMPLE_KEYS = 10_000;

export function dimensionsFor(capacity: number, falsePositiveRate: number): Dimensions {
  const { _size: bits, _nbHashes: hashes }: Exported = BloomFilter.create(SAMPLE_KEYS, falsePositiveRate).saveAsJSON();
  return { bits: Math.ceil((bits * capacity) / SAMPLE_KEYS / 24) * 24, hashes };
}

/** A Bloom filter of digests, and its form in Redis: a first byte that says it is whole, then six bits in each character. */
export class Bitmap {
  readonly #filter: BloomFilter;

  private constructor(filter: BloomFilter) {
    this.#filter = filter;
    // The package's documented way to choose the hashes.
    filter._hashing = new DigestHashing();
  }

  static empty({ bits, hashes }: Dimensions): Bitmap {
    return new Bitmap(new BloomFilter(bits, hashes));
  }

  static fromText({ bits, hashes }: Dimensions, text: string): Bitmap {
    const bytes = Buffer.alloc(bits / 8);
    for (let to = 0, from = 1; to < bytes.length; to += 3) {
      let word = 0;
      for (let shift = 0; shift < 24; shift += 6) word |= (text.charCodeAt(from++) & 0x3f) << shift;
      bytes.writeUIntLE(word, to, 3);
    }
    const exported: Exported = {
      _size: bits,
      _nbHashes: hashes,
      _filter: { size: bits, content: bytes.toString("base64") },
    };
    return new Bitmap(BloomFilter.fromJSON({ ...new BloomFilter(8, hashes).saveAsJSON(), ...exported }));
  }

  add(digest: string): void {
    this.#filter.add(digest);
  }

  has(digest: string): boolean {
    return this.#filter.has(digest);
  }

  toText(): string {
    const bytes = Buffer.from((this.#filter.saveAsJSON() as Exported)._filter.content, "base64");
    const text = Buffer.alloc(1 + (bytes.length / 3) * 4, PRINTABLE);
    for (let from = 0, to = 1; from < bytes.length; from += 3) {
      const word = bytes.readUIntLE(from, 3);
      for (let shift = 0; shift < 24; shift += 6) text[to++] = PRINTABLE | ((word >> shift) & 0x3f);
    }
    return text.toString("latin1");
  }
}
