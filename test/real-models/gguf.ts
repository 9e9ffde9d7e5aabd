/** Writes version 3 of GGUF, the file format that llama.cpp and Ollama load, with only the types that a tiny model needs. */

const TYPES = { uint32: 4, int32: 5, float32: 6, bool: 7, string: 8, array: 9 } as const;
const ALIGNMENT = 32;

type Scalar = Exclude<keyof typeof TYPES, "array">;
export type Metadata = Record<string, readonly [type: Scalar, value: unknown]>;

export interface Tensor {
  /** The fastest-changing dimension first. */
  readonly shape: readonly number[];
  readonly values: Float32Array;
}

const bytesOf = (array: ArrayBufferView): Buffer => Buffer.from(array.buffer, array.byteOffset, array.byteLength);
const uint64 = (value: number): Buffer => bytesOf(BigUint64Array.of(BigInt(value)));
const padded = (bytes: Buffer): Buffer => Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);

function scalar(type: Scalar, value: unknown): Buffer {
  if (type === "string") return Buffer.concat([uint64(Buffer.byteLength(String(value))), Buffer.from(String(value))]);
  const Kind = { uint32: Uint32Array, int32: Int32Array, float32: Float32Array, bool: Uint8Array }[type];
  return bytesOf(Kind.of(Number(value)));
}

function typed(type: Scalar, value: unknown): Buffer[] {
  if (!Array.isArray(value)) return [scalar("uint32", TYPES[type]), scalar(type, value)];
  const members = value.map((member) => scalar(type, member));
  return [scalar("uint32", TYPES.array), scalar("uint32", TYPES[type]), uint64(value.length), ...members];
}

export function gguf(metadata: Metadata, tensors: Record<string, Tensor>): Buffer {
  const [fields, named] = [Object.entries(metadata), Object.entries(tensors)];
  const header = [Buffer.from("GGUF"), scalar("uint32", 3), uint64(named.length), uint64(fields.length)];
  for (const [key, [type, value]] of fields) header.push(scalar("string", key), ...typed(type, value));
  const data: Buffer[] = [];
  for (const [name, { shape, values }] of named) {
    const offset = data.reduce((sum, { length }) => sum + length, 0);
    const float32Tensor = scalar("uint32", 0);
    header.push(
      scalar("string", name),
      scalar("uint32", shape.length),
      ...shape.map(uint64),
      float32Tensor,
      uint64(offset),
    );
    data.push(padded(bytesOf(values)));
  }
  return Buffer.concat([padded(Buffer.concat(header)), ...data]);
}
