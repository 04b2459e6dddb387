export type { AuditOptions, AuditResult } from "./admin/handler.ts";
export type { AttachedTableOptions, AttachOptions } from "./attach/attach.ts";
export { type Cache, createCache, type Stats } from "./cache.ts";
export type { Counter } from "./counter/counter.ts";
export type * from "./counter/types.ts";
export { type Duration, parseDuration } from "./duration.ts";
export { type ErrorCode, UnstaleError, type Written } from "./errors.ts";
export type { CacheEvent } from "./events.ts";
export type { Allowance, Limiter, LimiterOptions } from "./limiter/limiter.ts";
export type { GetOrSetOptions } from "./loader/get-or-set.ts";
export type { LoadContext } from "./loader/load-call.ts";
export type { Loader, LoaderOptions } from "./loader/loader.ts";
export type { Attempted, Fence, Grant, LockOptions, ReadGrant } from "./lock-contract.ts";
export type { Frozen } from "./read/frozen.ts";
export type { Reading, Tier } from "./read/origin.ts";
export type { WarmOptions } from "./read/read-path.ts";
export type { WriteOptions } from "./read/view.ts";
export type { CacheOptions } from "./settings.ts";
export type { RebuildResult } from "./table/rebuild-filter.ts";
export type {
  Changes,
  ConditionalWriteOptions,
  FencedWriteOptions,
  KeyOf,
  Table,
  TableOptions,
} from "./table/table.ts";
