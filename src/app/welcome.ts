export interface WelcomeContext {
  readonly url: string;
  /** How to run the command line from where `dev` was started, such as `npx troupe`. */
  readonly command: string;
  /** Makes a token for the tenant `default`. */
  token(role: string, sub: string): Promise<string>;
}

/** An app's module may export one as `welcome`. `troupe dev` prints what it returns in place of its own advice. */
export type Welcome = (context: WelcomeContext) => string | Promise<string>;
