// The entry point for tools that work on the catalog's data as its functions do. What deploys the functions imports
// deployment.ts instead, which does not load the library.
export { type Catalog, openCatalog } from "./catalog/catalog.ts";
export { toItem } from "./catalog/dynamo.ts";
export { listAttributes, listCategoryOf, listedAt } from "./catalog/list-index.ts";
export {
  counterOf,
  digest,
  ID_PATTERN,
  type Item,
  missing,
  type Product,
  REQUIRED,
  toProduct,
} from "./catalog/product.ts";
export { type ChooseFields, type Fields, saveProduct } from "./catalog/product-writes.ts";
export { authorizeWrite, findApiKey, readApiKeys } from "./http/api-keys.ts";
export { type ApiEvent, problemReply, type Reply } from "./http/message.ts";
export { sourceHeaders } from "./http/representation.ts";
export { NewProduct, ProductUpdate, parse } from "./http/schemas.ts";
export { type FieldError, Problem, toProblem } from "./problem.ts";
