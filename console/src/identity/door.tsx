import { type ReactNode, useState } from "react";
import { Button, Failure } from "../parts/basics.tsx";
import { type Credentials, enterWith } from "./credentials.ts";

export function Brand(): ReactNode {
  return (
    <a className="brand" href="#/">
      <img src="icon.svg" alt="" width={26} height={26} />
      Troupe
    </a>
  );
}

export function Door({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <main className="door">
      <div className="card">
        <Brand />
        <h1>{title}</h1>
        {children}
      </div>
    </main>
  );
}

export function SignIn({ credentials, refusal }: { credentials: Credentials; refusal?: Error }): ReactNode {
  const [failure, setFailure] = useState(refusal ?? credentials.failure);
  const { signIn } = credentials;
  return (
    <Door title="Sign in">
      <Failure error={failure} />
      {signIn ? (
        <>
          <p className="muted">You will be taken to your organization's sign-in page, and then back here.</p>
          <Button look="primary" onClick={() => signIn().catch(setFailure)}>
            Continue
          </Button>
        </>
      ) : (
        <form
          className="stack"
          onSubmit={(event) => {
            event.preventDefault();
            enterWith(String(new FormData(event.currentTarget).get("token")).trim());
          }}
        >
          <div className="field">
            <label htmlFor="token">Token</label>
            <input id="token" name="token" type="password" autoComplete="off" required pattern="\s*[\w.\-]+\s*" />
            <p className="muted small">
              <code>troupe token --role operator</code> prints one.
            </p>
          </div>
          <Button type="submit" look="primary">
            Sign in
          </Button>
        </form>
      )}
    </Door>
  );
}
