interface Dev {
  readonly url: string;
  readonly command: string;
  token(role: string, sub: string): Promise<string>;
}

/** What `troupe dev` prints once the example is up. */
export async function welcome({ url, command, token }: Dev): Promise<string> {
  // The tokens go in the fragment, which a browser sends to no server.
  const link = [
    `pane=discharge/ward/${await token("nurse", "nora")}`,
    `pane=discharge/ward/${await token("administrator", "adam")}`,
    `pane=laboratory/desk/${await token("lab", "lena")}`,
    `token=${await token("operator", "otto")}`,
    `token=${await token("auditor", "audrey")}`,
    `token=${await token("builder", "bea")}`,
    "say=Can+patient+42+go+home%3F",
  ];
  const model = process.env.OPENAI_API_KEY
    ? "The agent uses a real model, because OPENAI_API_KEY is set."
    : "OPENAI_API_KEY is not set, so a rule-based stand-in plays the model.";
  return `${model}

Open the nurse, the administrator and the lab side by side:

  ${url}/#/side-by-side?${link.join("&")}

Send the nurse's question. Before you approve, have the lab send "positive" or examples/discharge/report.pdf.

Or play the same story in another terminal, in this folder:

  ${command} send discharge cli message "Can patient 43 go home?" --role nurse --wait
  ${command} show discharge cli --role administrator
  ${command} send --topic patient:43 labResult '{"patientId":"43","test":"blood culture","result":"positive"}' --role lab
  ${command} show discharge cli --role nurse`;
}
