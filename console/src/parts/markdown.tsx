import type { ReactNode } from "react";
import ReactMarkdown, { type Components } from "react-markdown";
import gfm from "remark-gfm";

/** The parser slows down faster than its input grows, so longer texts are shown as they are. */
const PARSED_CHARACTERS = 20_000;

const heading = ({ children }: { children?: ReactNode }): ReactNode => (
  <p>
    <strong>{children}</strong>
  </p>
);

/**
 * A model can be talked into putting what it knows in an address. So an image is never fetched, and a link is
 * text that shows where it points: even a pointer resting on a real link may make a browser look up its host.
 */
const components: Components = {
  img: ({ alt }) => <span className="muted">[Image not loaded{alt ? `: ${alt}` : ""}]</span>,
  a: ({ href, children }) => (
    <>
      {children}
      {href && href !== children && <span className="muted"> ({href})</span>}
    </>
  ),
  input: ({ checked }) => (checked ? "☑" : "☐"),
  table: ({ children }) => (
    <div className="table">
      <table>{children}</table>
    </div>
  ),
  ...Object.fromEntries(["h1", "h2", "h3", "h4", "h5", "h6"].map((tag) => [tag, heading])),
};

export default function Markdown({ text }: { text: string }): ReactNode {
  if (text.length > PARSED_CHARACTERS) return <p className="text">{text}</p>;
  return (
    <ReactMarkdown remarkPlugins={[gfm]} components={components}>
      {text}
    </ReactMarkdown>
  );
}
