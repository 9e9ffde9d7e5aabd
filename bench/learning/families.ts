/** Seeded families of tasks, each with a rule-based agent that does them. The rules are hidden from what is measured. */

export interface Call {
  readonly tool: string;
  readonly input: Readonly<Record<string, unknown>>;
}

export interface Case {
  readonly id: string;
  readonly request: string;
  /** What each read returns. */
  readonly results: Readonly<Record<string, unknown>>;
  /** What the agent does when it works by hand, noise included. */
  readonly calls: readonly Call[];
  /** The rules that decided this case. */
  readonly rules: readonly string[];
  /** What a model would give a workflow, by the name of a field. */
  readonly given: Readonly<Record<string, unknown>>;
}

export interface ToolSpec {
  readonly reads: boolean;
  readonly required: Readonly<Record<string, "string" | "number" | "boolean">>;
}

export interface Family {
  readonly seed: number;
  /** False if the agent goes by something that no tool shows, or computes an argument. */
  readonly regular: boolean;
  readonly hasSkill: boolean;
  readonly tools: Readonly<Record<string, ToolSpec>>;
  nextCase(): Case;
}

/** Every action takes an optional `note`, and some a required `message`. Both are free text. */
export const FREE_TEXT = ["note", "message"];

const WORDS = "amber birch cedar delta ember flint grove hazel iris jade kelp lotus maple north opal pearl".split(" ");
const NAMES = "Ann Bo Cy Dee Eli Fay Gus Hal Ida Jo Kit Lou Max Nia Oz Pia Quin Ray Sam Tia Uma Vic Wes Yan Zoe".split(
  " ",
);

class Dice {
  #state: number;
  constructor(seed: number) {
    this.#state = Math.imul(seed + 1, 0x9e3779b1);
  }
  /** Mulberry32. */
  next(): number {
    this.#state = (this.#state + 0x6d2b79f5) | 0;
    let mixed = Math.imul(this.#state ^ (this.#state >>> 15), this.#state | 1);
    mixed ^= mixed + Math.imul(mixed ^ (mixed >>> 7), mixed | 61);
    return ((mixed ^ (mixed >>> 14)) >>> 0) / 2 ** 32;
  }
  chance = (probability: number): boolean => this.next() < probability;
  int = (least: number, most: number): number => least + Math.floor(this.next() * (most - least + 1));
  pick = <T>(list: readonly T[]): T => list[this.int(0, list.length - 1)] as T;
}

type Values = Record<string, unknown>;

interface Field {
  readonly name: string;
  readonly read: number;
  readonly kind: "choice" | "flag" | "number" | "tags" | "id" | "person" | "date";
  draw(): unknown;
  /** A test that holds of few values. */
  isRare?(value: unknown): boolean;
}

function fieldOf(dice: Dice, read: number, word: string): Field {
  const kind = dice.pick(["choice", "choice", "flag", "number", "number", "tags", "id", "person", "date"] as const);
  const rarity = dice.pick([0.01, 0.03, 0.06, 0.1, 0.15]);
  const base = { name: word, read, kind };
  if (kind === "flag") {
    const usual = dice.chance(0.5);
    return { ...base, draw: () => dice.chance(rarity) !== usual, isRare: (value) => value !== usual };
  }
  if (kind === "choice") {
    const usual = ["red", "green", "blue"].slice(0, dice.int(1, 3));
    return {
      ...base,
      draw: () => (dice.chance(rarity) ? "black" : dice.pick(usual)),
      isRare: (value) => value === "black",
    };
  }
  if (kind === "tags") {
    const draw = () => [...(dice.chance(0.4) ? ["gift"] : []), ...(dice.chance(rarity) ? ["hold"] : [])];
    return { ...base, draw, isRare: (value) => (value as string[]).includes("hold") };
  }
  if (kind === "number") {
    const [scale, power, high] = [dice.pick([100, 5_000, 90_000]), dice.pick([1, 3]), dice.chance(0.7)];
    const at = (share: number): number => 10 + Math.round(scale * share ** power);
    const isRare = (value: unknown): boolean => (high ? Number(value) > at(1 - rarity) : Number(value) < at(rarity));
    return { ...base, draw: () => at(dice.next()), isRare };
  }
  if (kind === "id") return { ...base, name: `${word}Id`, draw: () => `${word[0]}-${dice.int(10_000, 99_999)}` };
  if (kind === "date") return { ...base, draw: () => `2027-0${dice.int(1, 9)}-${dice.int(10, 28)}` };
  return { ...base, draw: () => `${dice.pick(NAMES)}${dice.chance(0.5) ? ` ${dice.pick(NAMES)}son` : ""}` };
}

export function familyOf(seed: number): Family {
  const dice = new Dice(seed);
  const words = [...WORDS].sort(() => dice.next() - 0.5);
  const reads = Array.from({ length: dice.int(1, 4) }, (_, at) => ({
    tool: `look${at + 1}`,
    format: dice.pick(["data", "data", "nested", "json", "text"]),
  }));
  const fields = reads.flatMap((_, read) =>
    Array.from({ length: dice.int(2, 4) }, () => fieldOf(dice, read, words.pop() as string)),
  );
  const some = (wanted: (field: Field) => unknown): Field | undefined => dice.pick(fields.filter(wanted));
  const limit = dice.chance(0.3) ? some(({ kind }) => kind === "number") : undefined;
  const irregularity = dice.chance(0.15) ? dice.pick(["whim", "sum"]) : undefined;

  const rules = Array.from({ length: dice.int(0, 3) }, () => some(({ isRare }) => isRare)).flatMap((field) =>
    field
      ? {
          name: field.name,
          read: field.read,
          escalates: dice.chance(0.3),
          holds: (values: Values) => field.isRare?.(values[field.name]),
        }
      : [],
  );
  if (limit)
    rules.push({
      name: "overLimit",
      read: limit.read,
      escalates: false,
      holds: (values) => Number(values.amount) > Number(values[limit.name]),
    });
  const chooser = dice.chance(0.2) ? some(({ kind }) => kind === "choice") : undefined;
  const actions = Array.from({ length: dice.int(1, 3) }, (_, at) => ({
    tool: `act${at + 1}`,
    copies: [some(({ kind }) => kind === "number" || kind === "id"), some(({ kind }) => kind === "choice")].flatMap(
      (field) => (field && dice.chance(0.7) ? field : []),
    ),
    writes: at > 0 && dice.chance(0.1),
  }));
  const noise = { extraRead: dice.pick([0, 0.2]), reordered: dice.pick([0, 0.4]), note: dice.pick([0, 0.2, 0.6]) };
  const stopsEarly = dice.chance(0.5);

  const inputOf = (action: (typeof actions)[number], values: Values): Values => ({
    caseId: values.caseId,
    ...Object.fromEntries(action.copies.map(({ name }) => [name, values[name]])),
    ...(action.writes && { message: `Case ${values.caseId} is settled, ${dice.pick(NAMES)}.` }),
    ...(action === actions[0] && {
      channel: "web",
      ...(limit && { amount: values.amount }),
      ...(chooser && { speed: values[chooser.name] === "red" ? "slow" : "fast" }),
      ...(irregularity === "sum" && { fee: dice.int(1, 1_000) }),
    }),
  });
  const draw = (caseId: string): Values => {
    const values: Values = { caseId, ...Object.fromEntries(fields.map((field) => [field.name, field.draw()])) };
    if (limit)
      values.amount = Math.ceil(
        Number(values[limit.name]) * (dice.chance(0.08) ? 1.05 + dice.next() : 0.2 + 0.8 * dice.next()),
      );
    return values;
  };
  const byId = { caseId: "string" } as const;
  const typesOf = (input: Values) =>
    Object.fromEntries(Object.entries(input).map(([key, value]) => [key, typeof value as "string"]));
  const tools = Object.fromEntries([
    ...[...reads.map(({ tool }) => tool), "history"].map((tool) => [tool, { reads: true, required: byId }]),
    ...actions.map((action) => [action.tool, { reads: false, required: typesOf(inputOf(action, draw("0"))) }]),
    ["escalate", { reads: false, required: byId }],
  ]);

  let serial = 0;
  function nextCase(): Case {
    const caseId = `C${seed}x${++serial}`;
    const values = draw(caseId);
    const whim =
      irregularity === "whim" && dice.chance(0.25) ? { name: "whim", read: reads.length, escalates: false } : undefined;
    const rule = [...rules].sort((a, b) => a.read - b.read).find(({ holds }) => holds(values)) ?? whim;
    const looked = reads.slice(0, rule && stopsEarly ? rule.read + 1 : undefined).map(({ tool }) => tool);
    if (dice.chance(noise.extraRead)) looked.push("history");
    if (!stopsEarly && dice.chance(noise.reordered)) looked.reverse();
    const noted = (input: Values): Values =>
      dice.chance(noise.note) ? { ...input, note: `As ${dice.pick(NAMES)} wished.` } : input;
    const acted = rule
      ? rule.escalates
        ? [{ tool: "escalate", input: { caseId } }]
        : []
      : actions.map((action) => ({ tool: action.tool, input: noted(inputOf(action, values)) }));
    const results = reads.map(({ tool, format }, read) => [
      tool,
      rendered(
        format,
        caseId,
        fields.filter((field) => field.read === read),
        values,
      ),
    ]);
    return {
      id: caseId,
      request: `${dice.pick(["Please settle", "Could you settle", "Kindly settle"])} case ${caseId}${limit ? ` for ${values.amount}` : ""}.`,
      results: { ...Object.fromEntries(results), history: [] },
      calls: [...looked.map((tool) => ({ tool, input: { caseId } })), ...acted],
      rules: rule ? [rule.name] : chooser ? [`speed for ${values[chooser.name]}`] : [],
      given: { caseId, amount: values.amount },
    };
  }
  return { seed, regular: irregularity === undefined, hasSkill: dice.chance(0.6), tools, nextCase };
}

function rendered(format: string, caseId: string, fields: readonly Field[], values: Values): unknown {
  const data = { caseId, ...Object.fromEntries(fields.map(({ name }) => [name, values[name]])) };
  if (format === "text")
    return `Case ${caseId}. ${fields.map(({ name }) => `${name}: ${String(values[name]) || "none"}`).join("; ")}.`;
  return format === "json" ? JSON.stringify(data) : format === "nested" ? { found: [data] } : data;
}
