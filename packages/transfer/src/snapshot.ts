import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { type FileHandle, mkdtemp, open, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { messageOf } from "../../cache/src/admin/index.ts";
import { UsageError } from "../../cli/src/index.ts";

const MAX_FILE_BYTES = 2 ** 30;
const CHUNK_BYTES = 65_536;

/** A private copy of a file. An import reads it twice, and loads what it checked even if someone saves meanwhile. */
export class Snapshot {
  readonly digest: string;
  readonly #copy: FileHandle;

  private constructor(copy: FileHandle, digest: string) {
    this.#copy = copy;
    this.digest = digest;
  }

  static async of(path: string): Promise<Snapshot> {
    const folder = await mkdtemp(join(tmpdir(), "unstale-import-"));
    // Without a name, the copy goes when the process does, however that ends.
    const copy = await open(join(folder, "copy"), "w+").finally(() => rm(folder, { recursive: true }));
    const hash = createHash("sha256");
    let bytes = 0;
    try {
      for await (const chunk of createReadStream(path)) {
        bytes += chunk.length;
        if (bytes > MAX_FILE_BYTES) throw new Error("it is over 1 GB. Split it.");
        hash.update(chunk);
        await copy.appendFile(chunk);
      }
    } catch (error) {
      await copy.close();
      throw new UsageError(`Cannot read ${path}: ${messageOf(error)}`);
    }
    return new Snapshot(copy, hash.digest("hex"));
  }

  async *text(encoding: string): AsyncGenerator<string> {
    const decoder = new TextDecoder(encoding, { fatal: true });
    const buffer = Buffer.alloc(CHUNK_BYTES);
    for (let position = 0, more = true; more; ) {
      const { bytesRead } = await this.#copy.read(buffer, { position });
      position += bytesRead;
      more = bytesRead > 0;
      let text: string;
      try {
        text = decoder.decode(buffer.subarray(0, bytesRead), { stream: more });
      } catch {
        throw new UsageError(
          `The file is not ${encoding} text. Save it as "CSV UTF-8", or name its encoding: ` +
            `--encoding windows-1252 for Excel's plain CSV in western countries, utf-16le for its "Unicode Text".`,
        );
      }
      yield text;
    }
  }

  close(): Promise<void> {
    return this.#copy.close();
  }
}
