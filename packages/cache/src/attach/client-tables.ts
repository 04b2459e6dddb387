import { tableNameIn } from "../handlers/lambda.ts";
import type { AttachedTable } from "./attached-table.ts";

/** The tables that one client is attached to. */
export class ClientTables {
  readonly #byAddress = new Map<string | undefined, AttachedTable>();
  readonly #byName = new Map<string, AttachedTable>();

  get all(): AttachedTable[] {
    return [...this.#byAddress.values()];
  }

  get names(): string[] {
    return [...this.#byName.keys()];
  }

  add(table: AttachedTable): void {
    this.#byAddress.set(table.attachment.address, table);
    this.#byName.set(table.name, table);
  }

  /** The table whose entries may answer a read of this address. */
  at(address: string | undefined): AttachedTable | undefined {
    return this.#byAddress.get(address);
  }

  /** Also takes any ARN of a table's name, since an invalidation or a dependency too many does no harm. */
  named(address = ""): AttachedTable | undefined {
    return this.at(address) ?? this.#byName.get(tableNameIn(address) ?? address);
  }
}
