import type { Fields } from "../../functions/src/index.ts";
import { Problem, ProductUpdate, parse } from "../../functions/src/index.ts";
import { readCell } from "./cells.ts";
import type { Notation } from "./numbers.ts";
import { BadCell, type Column, type Fault, type Row } from "./row.ts";

export interface ProductRow {
  readonly id: string;
  readonly fields: Fields;
  /** The product's, when the row was exported. */
  readonly updateTime?: unknown;
}

type Checked = ProductRow | { faults: Fault[] };

/** Holds a row to the API's own schema. `notation` is given for a spreadsheet's cells, and not for JSON. */
export function checkRow({ values, fault }: Omit<Row, "line">, notation?: Notation): Checked {
  if (fault) return { faults: [{ detail: fault }] };
  const faults: Fault[] = [];
  const body = notation ? readCells(values, notation, faults) : values;
  try {
    const { id, createTime: _createTime, updateTime, ...fields } = parse(ProductUpdate, body, "row");
    if (faults.length > 0) return { faults };
    const namesAField = Object.keys(fields).length > 0 || values.stock !== undefined;
    return namesAField ? { id, fields, updateTime } : { faults: [{ detail: "names no field to change" }] };
  } catch (error) {
    if (!(error instanceof Problem)) throw error;
    const others = (error.particulars.errors ?? []).filter(({ field }) => !faults.some((own) => own.field === field));
    return { faults: [...faults, ...others.map((other) => ({ ...other, value: values[other.field] }))] };
  }
}

function readCells(cells: Row["values"], notation: Notation, faults: Fault[]): Row["values"] {
  const body: Row["values"] = {};
  for (const [field, cell] of Object.entries(cells)) {
    try {
      const value = cell === undefined ? undefined : readCell(field as Column, String(cell), notation);
      if (value !== undefined) body[field] = value;
    } catch (error) {
      if (!(error instanceof BadCell)) throw error;
      faults.push({ field, value: cell || undefined, detail: error.message });
    }
  }
  return body;
}
