/** What a tool can do with `context.artifacts`. The feature in `features/artifacts` provides it. */

/** A file that belongs to a session. */
export interface Artifact {
  /** The id of its item. */
  readonly id: string;
  readonly name: string;
  readonly mediaType: string;
  readonly size: number;
  /** The hash of its bytes, in hex. */
  readonly sha256: string;
}

export interface ArtifactContent extends Artifact {
  readonly bytes: Buffer;
}

export interface ArtifactOptions {
  readonly name: string;
  /** The default is `text/plain` for text and `application/octet-stream` for bytes. */
  readonly mediaType?: string;
  /** The roles that see it and may download it, beside auditors. The default is the tool's `visibleTo`. */
  readonly visibleTo?: readonly string[];
  /** Shows it to the model with the call's result. */
  readonly showModel?: boolean;
}

/** The artifacts of one session. */
export interface Artifacts {
  put(content: string | Uint8Array, options: ArtifactOptions): Promise<Artifact>;
  /** Throws a `ToolError` if the session has no such artifact. */
  get(id: string): Promise<ArtifactContent>;
}
