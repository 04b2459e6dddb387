import type { Eventually } from "../eventually.ts";

type Documents = typeof import("./documents.ts");

let documents: Eventually<Documents> | undefined;

/** Imports that module when a table first needs it, so that loaders and most Redis hits never load the AWS SDK. */
export function loadDocuments(): Eventually<Documents> {
  documents ??= import("./documents.ts").then((loaded) => (documents = loaded));
  return documents;
}
