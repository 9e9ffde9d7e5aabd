/**
 * A Llama model of one layer whose weights are set by rule, so that real servers give known replies through their
 * real templates and parsers. At temperature 0 it:
 *
 * - calls `refund` if its prompt has the word REFUND and no tool result;
 * - says "la" until it is stopped if its prompt has the word RAMBLE;
 * - otherwise says "Done."
 *
 * Its queries and keys are zero, so attention is the mean over the prompt. That mean tells which words are present.
 */
import { gguf, type Tensor } from "./gguf.ts";

const WIDTH = 32;
/** The dimensions of the model's state. The first three describe the latest token, and the others the whole prompt. */
const [PLAIN, ENDS_REPLY, IS_CUE, WANTS_CALL, WANTS_RAMBLE] = [0, 1, 2, 3, 4];
const CUES = { call: 5, ramble: 6 };
const TOKEN_TYPES = { normal: 1, unknown: 2, control: 3, whole: 4, byte: 6 };

export const CALL = '<tool_call>\n{"name": "refund", "arguments": {"order": "42"}}\n</tool_call>';

interface Token {
  readonly text: string;
  readonly type: keyof typeof TOKEN_TYPES;
  /** By dimension: the token's embedding, and how strongly each dimension calls for it next. */
  readonly is?: Record<number, number>;
  readonly after?: Record<number, number>;
}

const VOCABULARY: readonly Token[] = [
  { text: "<unk>", type: "unknown" },
  { text: "<s>", type: "control" },
  { text: "</s>", type: "control", after: { [ENDS_REPLY]: 1_000 } },
  ...Array.from(
    { length: 256 },
    (_, byte): Token => ({ text: `<0x${byte.toString(16).padStart(2, "0").toUpperCase()}>`, type: "byte" }),
  ),
  { text: "▁", type: "normal" },
  { text: "REFUND", type: "whole", is: { [IS_CUE]: 1, [CUES.call]: 1 } },
  { text: "<tool_response>", type: "whole", is: { [IS_CUE]: 1, [CUES.call]: -9 } },
  { text: "RAMBLE", type: "whole", is: { [IS_CUE]: 1, [CUES.ramble]: 1 } },
  { text: "Done.", type: "normal", is: { [ENDS_REPLY]: 1 }, after: { [PLAIN]: 1 } },
  {
    text: CALL.replaceAll(" ", "▁"),
    type: "normal",
    is: { [ENDS_REPLY]: 1 },
    after: { [PLAIN]: 0.99, [WANTS_CALL]: 1 },
  },
  { text: "▁la▁", type: "normal", after: { [PLAIN]: 0.99, [WANTS_RAMBLE]: 1 } },
];

function matrix(rows: number, cells: (row: number) => Record<number, number> | undefined = () => undefined): Tensor {
  const values = new Float32Array(rows * WIDTH);
  for (let row = 0; row < rows; row++)
    for (const [column, value] of Object.entries(cells(row) ?? {})) values[row * WIDTH + Number(column)] = value;
  return { shape: [WIDTH, rows], values };
}

export function tinyModel(): Buffer {
  const ones: Tensor = { shape: [WIDTH], values: new Float32Array(WIDTH).fill(1) };
  const zeros = matrix(WIDTH);
  const gain = 100;
  const fromCues = { [WANTS_CALL]: { [CUES.call]: gain }, [WANTS_RAMBLE]: { [CUES.ramble]: gain } };
  return gguf(
    {
      "general.architecture": ["string", "llama"],
      "general.name": ["string", "tiny"],
      "general.file_type": ["uint32", 0],
      "llama.context_length": ["uint32", 8_192],
      "llama.embedding_length": ["uint32", WIDTH],
      "llama.feed_forward_length": ["uint32", WIDTH],
      "llama.block_count": ["uint32", 1],
      "llama.attention.head_count": ["uint32", 1],
      "llama.attention.head_count_kv": ["uint32", 1],
      "llama.attention.layer_norm_rms_epsilon": ["float32", 1e-5],
      "tokenizer.ggml.model": ["string", "llama"],
      "tokenizer.ggml.tokens": ["string", VOCABULARY.map(({ text }) => text)],
      "tokenizer.ggml.scores": ["float32", VOCABULARY.map(() => 0)],
      "tokenizer.ggml.token_type": ["int32", VOCABULARY.map(({ type }) => TOKEN_TYPES[type])],
      "tokenizer.ggml.unknown_token_id": ["uint32", 0],
      "tokenizer.ggml.bos_token_id": ["uint32", 1],
      "tokenizer.ggml.eos_token_id": ["uint32", 2],
    },
    {
      "token_embd.weight": matrix(VOCABULARY.length, (row) => VOCABULARY[row]?.is ?? { [PLAIN]: 1 }),
      "blk.0.attn_norm.weight": ones,
      "blk.0.attn_q.weight": zeros,
      "blk.0.attn_k.weight": zeros,
      "blk.0.attn_v.weight": matrix(WIDTH, (row) => ({ [row]: 1 })),
      "blk.0.attn_output.weight": matrix(WIDTH, (row) => fromCues[row]),
      "blk.0.ffn_norm.weight": ones,
      "blk.0.ffn_gate.weight": zeros,
      "blk.0.ffn_up.weight": zeros,
      "blk.0.ffn_down.weight": zeros,
      "output_norm.weight": ones,
      "output.weight": matrix(VOCABULARY.length, (row) => VOCABULARY[row]?.after),
    },
  );
}
