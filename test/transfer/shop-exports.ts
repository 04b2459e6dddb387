// Made-up products, in the shapes that shops export. Each product is [id, name, price, stock], in the order of the ids.
import { expect } from "vitest";

export const SHOP_EXPORTS = {
  "a plain list": {
    lines: ["SKU,Name,Price,Stock", "MUG-1,Mug,4.50,3"],
    products: [["MUG-1", "Mug", 4.5, 3]],
    also: { category: undefined },
    says: '  id: "SKU"\n  name: "Name"\n  price: "Price"\n  stock: "Stock"\n',
  },
  Shopify: {
    lines: [
      "Handle,Title,Body (HTML),Type,Option1 Name,Option1 Value,Variant SKU,Variant Inventory Qty,Variant Price,Variant Compare At Price,Image Src",
      "apron,Apron,<p>Linen</p>,Cloth,Size,Small,,2,20.00,25.00,1.jpg",
      "apron,,,,,Extra Large,,-3,22.00,,",
      "apron,,,,,,,,,,2.jpg",
      "jug,Jug,,,Title,Default Title,'0071,,9.00,,",
      "pot,Pot,,,Title,Default Title,,1,5.00,,",
    ],
    products: [
      ["0071", "Jug", 9, 0],
      ["apron_extra-large", "Apron - Extra Large", 22, 0],
      ["apron_small", "Apron - Small", 20, 2],
      ["pot", "Pot", 5, 1],
    ],
    skipped: 1,
    also: { price: 22, category: "Cloth", description: "<p>Linen</p>" },
    says: "Line 4: Skipped, as only adding an image or grouping variants.",
  },
  "Shopify's newer template": {
    lines: [
      "Title,URL handle,Product category,Status,SKU,Option1 value,Price,Price / Canada,Cost per item,Inventory quantity",
      "Apron,apron,Home > Cloth,draft,AP-S,S,20.00,27.00,8.00,2",
      ",apron,,,AP-M,M,21.00,28.00,8.00,4",
    ],
    products: [
      ["AP-M", "Apron - M", 21, 4],
      ["AP-S", "Apron - S", 20, 2],
    ],
    also: { id: "AP-M", category: "Home > Cloth" },
    says: "Line 2: Not published",
  },
  WooCommerce: {
    lines: [
      "ID,Type,SKU,Name,Description,In stock?,Stock,Sale price,Regular price,Categories,Parent,Attribute 1 value(s)",
      '11,variable,apron,Apron,Linen,1,,,,"Cloth\\, fine, Gifts",,"Red, Blue"',
      "12,simple,jug,Jug,,1,6,7,9,Pots,,Green",
      "13,variation,apron-red,Apron - Red,,1,parent,,20,,apron,Red",
      "14,variation,,Apron,,1,3,,21,,id:11,Blue",
      "15,grouped,set,Set,,1,,,,,,",
    ],
    products: [
      ["14_blue", "Apron - Blue", 21, 3],
      ["apron-red", "Apron - Red", 20, 0],
      ["jug", "Jug", 9, 6],
    ],
    skipped: 2,
    also: { id: "apron-red", category: "Cloth, fine", description: "Linen" },
    says: 'Line 3: The regular price is loaded, not the sale price. For that, pass --column price="Sale price".',
  },
  Vendure: {
    lines: [
      "name  ,slug  ,description  ,optionValues ,sku ,price ,stockOnHand",
      'Stool ,stool ,"Oak, oiled" ,"low|red"    ,7.1 ,30.00 ,5',
      "      ,      ,             ,high|red     ,7.1 ,35.00 ,6",
      "      ,      ,             ,high|blue    ,7.2 ,36.00 ,7",
    ],
    products: [
      ["7.2", "Stool - high / blue", 36, 7],
      ["stool_high_red", "Stool - high / red", 35, 6],
      ["stool_low_red", "Stool - low / red", 30, 5],
    ],
    also: { id: "7.2", description: "Oak, oiled" },
    says: "Lines 2, 3: The SKU is shared",
  },
  Medusa: {
    lines: [
      "Product Id;Product Handle;Product Title;Product Collection Title;Variant Id;Variant Title;Variant Sku;Variant Price EUR;Variant Option 1 Value",
      "prod_1;jug;Jug;Pots;variant_1;Small jug;;900;S",
      "prod_1;jug;Jug;Pots;variant_2;Large jug;JUG-L;1200;L",
      "prod_1;jug;Jug;Pots;variant_3;Huge jug;JUG-XL;;XL",
    ],
    products: [
      ["JUG-L", "Jug - L", 1200, 0],
      ["variant_1", "Jug - S", 900, 0],
    ],
    skipped: 1,
    also: { category: "Pots" },
    says: "Line 4: Skipped, as having no price.\nEvery price is a whole number of 100 or more. If they are cents",
  },
  Magento: {
    lines: [
      "sku,store_view_code,product_type,categories,name,price,special_price,qty",
      'jug,,simple,"Root/Pots,Root/Gifts",Jug,9.500000,,12.0000',
      "jug,de,simple,,Krug,,,",
      "set,,bundle,,Set,0.000000,,0.0000",
    ],
    products: [["jug", "Jug", 9.5, 12]],
    skipped: 2,
    also: { category: "Root/Pots" },
    says: '  stock: "qty"',
  },
  BigCommerce: {
    lines: [
      "Item,ID,Name,SKU,Options,Current Stock,Price,Retail Price,Sale Price",
      "Product,5,Jug,JUG,,4,9.00,12.00,0.00",
      "Variant,5,,JUG-L,Type=Swatch|Name=Color|Value=Red[#ff0000]Type=Radio|Name=Size|Value=L,2,11.00,,",
      "Variant,6,,JUG-S,Type=Radio|Name=Size|Value=S,2,,,",
      "Image,7,,,,,,,",
    ],
    products: [
      ["JUG", "Jug", 9, 4],
      ["JUG-L", "Jug - Red / L", 11, 2],
    ],
    skipped: 2,
    also: { id: "JUG" },
    says: "Line 4: Skipped, as having no price.",
  },
  "BigCommerce's older template": {
    lines: [
      "Item Type,Product ID,Product Name,Product Code/SKU,Price,Current Stock Level,Category",
      "Product,5,Jug,JUG,9.00,4,Pots",
      "  SKU,6,[RB]Size=L,JUG-L,11.00,2,",
    ],
    products: [
      ["JUG", "Jug", 9, 4],
      ["JUG-L", "Jug - Size=L", 11, 2],
    ],
    also: { id: "JUG-L", category: "Pots" },
    says: '  id: "Product Code/SKU", or else "Product ID"',
  },
  PrestaShop: {
    lines: [
      "Product ID;Name *;Categories (x,y,z...);Price tax excluded;Wholesale price;Discount percent;Reference #;Quantity;Unit price",
      "1;Jug;Pots,Gifts;9;4;10;JUG;8;3",
    ],
    products: [["JUG", "Jug", 9, 8]],
    also: { category: "Pots" },
    says: "Line 2: The price is loaded without its discount.",
  },
  Square: {
    lines: [
      "Token,Item Name,Variation Name,SKU,Category,Price,Current Quantity High St,New Quantity High St",
      "T1,Tea,Regular,,Drinks,3.00,5,",
      "T2,Tea,Pot,TEA-P,Drinks,5.00,,",
      "T3,Tip,Regular,,,variable,,",
    ],
    products: [
      ["T1", "Tea", 3, 5],
      ["TEA-P", "Tea - Pot", 5, 0],
    ],
    skipped: 1,
    also: { category: "Drinks" },
    says: '  stock: "Current Quantity High St"',
  },
  Etsy: {
    lines: [
      "TITLE,DESCRIPTION,PRICE,CURRENCY_CODE,QUANTITY,VARIATION 1 VALUES,SKU",
      'Blue jug,"Thrown\nby hand",28,GBP,1,"S,L",',
      "Pot,Glazed,9.50,GBP,2,,POT",
    ],
    products: [
      [expect.stringMatching(/^Blue-jug-\w{12}$/), "Blue jug", 28, 1],
      ["POT", "Pot", 9.5, 2],
    ],
    also: { description: "Thrown\nby hand" },
    says: "Line 2: The id is made from the name",
  },
  Wix: {
    lines: [
      "handle,fieldType,name,categorySlugs,price,strikethroughPrice,inventory,sku,productOptionChoices1",
      "jug,PRODUCT,Jug,pots;gifts,9,12,IN_STOCK,,#FFFFFF:White;#0000FF:Blue",
      "jug,VARIANT,,,10,,OUT_OF_STOCK,,#0000FF:Blue",
      "jug,MEDIA,,,,,,,",
    ],
    products: [
      ["jug", "Jug", 9, 0],
      ["jug_blue", "Jug - Blue", 10, 0],
    ],
    skipped: 1,
    also: { id: "jug_blue", category: "pots" },
    says: "Line 2: The stock is no number",
  },
  Squarespace: {
    lines: [
      "Product ID [Non Editable],Variant ID [Non Editable],Product Type [Non Editable],Title,SKU,Option Value 1,Price,Stock",
      "p1,v1,PHYSICAL,Jug,SQ1,S,9.00,Unlimited",
      ",v2,,,,L,11.00,2",
    ],
    products: [
      ["SQ1", "Jug - S", 9, 0],
      ["v2", "Jug - L", 11, 2],
    ],
    also: { id: "SQ1", category: undefined },
    says: '  id: "SKU", or else "Variant ID [Non Editable]"',
  },
  "a Google Merchant feed": {
    lines: [
      "id\ttitle\tavailability\tprice\tsale_price\tproduct_type\titem_group_id",
      'j1\t5" jug, blue\tin_stock\t1.250,00 EUR\t\tHome > Pots\tj',
    ],
    products: [["j1", '5" jug, blue', 1250, 0]],
    also: { category: "Home > Pots" },
    says: "  stock: no column, so a new product gets 0",
  },
};
