import { folderBlobs } from "troupe-runtime";
import { describe } from "vitest";
import { tempFolder } from "../../features/checkpoints/shop.ts";
import { blobsSuite } from "./blobs-suite.ts";

describe("a folder", () => blobsSuite(() => folderBlobs(`${tempFolder()}/not/yet/made`)));
