import { Redis } from "ioredis";
import type { Link } from "./link.ts";

/** A client that remembers the last script that it sent, so that the call can be repeated without the library. */
export class RecordingRedis extends Redis implements Disposable {
  lastCall: unknown[] = [];

  constructor({ redisPort }: Link) {
    super(redisPort, "127.0.0.1");
  }

  override evalsha(...call) {
    this.lastCall = call;
    return super.evalsha(...call);
  }

  [Symbol.dispose](): void {
    this.disconnect();
  }
}
