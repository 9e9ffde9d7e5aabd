export type { Blobs } from "../blobs/blobs.ts";
export { folderBlobs } from "../blobs/folder.ts";
export { type S3Credentials, type S3Options, s3Blobs } from "../blobs/s3.ts";
