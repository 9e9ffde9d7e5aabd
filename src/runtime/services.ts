import type { Service } from "../machines/gateway.ts";
import { DefinitionError } from "../machines/problem.ts";

/** The values that a node's extensions have provided. */
export class Services {
  readonly #values = new Map<string, unknown>();

  readonly provide = <T>({ name }: Service<T>, value: T): void => {
    if (this.#values.has(name)) throw new DefinitionError(`Two extensions provide the service "${name}". Rename one.`);
    this.#values.set(name, value);
  };

  use<T>({ name }: Service<T>): T | undefined {
    return this.#values.get(name) as T | undefined;
  }

  require<T>(service: Service<T>): T {
    const value = this.use(service);
    if (value !== undefined) return value;
    throw new DefinitionError(
      `No extension provides the service "${service.name}". List the one that does under \`requires\`.`,
    );
  }
}
