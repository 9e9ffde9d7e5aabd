import { once } from "node:events";
import { createServer } from "node:http";
import { s3Blobs } from "troupe-runtime";
import { expect, onTestFinished, test } from "vitest";

const page = (keys, more = "") =>
  `<ListBucketResult>${keys.map((key) => `<Contents><Key>${key}</Key></Contents>`).join("")}${more}</ListBucketResult>`;
const truncated = (token = "") =>
  `<IsTruncated>true</IsTruncated>${token && `<NextContinuationToken>${token}</NextContinuationToken>`}`;

/** Lists `a/` in a bucket that gives these pages, by the request's token or last key. */
async function list(pages) {
  const server = createServer((request, response) => {
    const query = new URL(request.url, "http://127.0.0.1").searchParams;
    response.end(pages[query.get("continuation-token") ?? query.get("start-after") ?? "first"]);
  }).listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const credentials = () => ({ accessKeyId: "id", secretAccessKey: "secret" });
  return s3Blobs({ bucket: "bucket", endpoint: `http://127.0.0.1:${server.address().port}`, credentials }).list("a/");
}

test("a listing goes on past empty pages, with each token as it was meant", async () => {
  const pages = {
    first: page([], truncated("t+1/=")),
    "t+1/=": page(["a/1"], truncated("t&amp;2&#34;&#x27;")),
    "t&2\"'": page([], truncated("t3")),
    t3: page(["a/2"], "<IsTruncated>false</IsTruncated>"),
  };
  expect(await list(pages)).toEqual(["a/1", "a/2"]);
});

test("a server that gives no token is asked from the last key", async () => {
  expect(await list({ first: page(["a/1"], truncated()), "a/1": page(["a/2"]) })).toEqual(["a/1", "a/2"]);
});

test.each([
  ["has no way to go on", { first: page([], truncated()) }],
  ["repeats its token", { first: page([], truncated("t")), t: page([], truncated("t")) }],
  ["is no listing", { first: "<html>Sign in</html>" }],
])("an answer that %s is an error, never the end of the listing", async (_, pages) => {
  await expect(list(pages)).rejects.toThrow(/The bucket "bucket"/);
});
