export { type ArchiveReport, archiveSessions } from "../archive/archive-sessions.ts";
export type { ArchiveOptions } from "../archive/extension.ts";
export type { Blobs } from "../blobs/blobs.ts";
export { folderBlobs } from "../blobs/folder.ts";
export { type S3Credentials, type S3Options, s3Blobs } from "../blobs/s3.ts";
export { eraseSession } from "../checkpoints/erase.ts";
export { exportSessions } from "../checkpoints/export.ts";
export { type ForkOptions, forkSession } from "../checkpoints/fork.ts";
export { type ImportReport, importSessions } from "../checkpoints/import.ts";
