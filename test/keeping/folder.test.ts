import { folderBlobs } from "troupe-runtime";
import { describe } from "vitest";
import { blobsSuite } from "./blobs-suite.ts";
import { tempFolder } from "./shop.ts";

describe("a folder", () => blobsSuite(() => folderBlobs(`${tempFolder()}/not/yet/made`)));
