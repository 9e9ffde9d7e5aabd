# Build from the repository's root: docker build -f deploy/Dockerfile -t troupe .
FROM node:24-slim AS build
WORKDIR /app
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts
COPY . .
RUN npm run build && npm prune --omit=dev --ignore-scripts

FROM node:24-slim
ENV NODE_ENV=production TROUPE_HOST=0.0.0.0 TROUPE_PORT=7700 TROUPE_DATA=/data
# Bubblewrap is for sandboxes, which also need the pod to allow user namespaces.
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node /data
WORKDIR /app
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/examples examples
# The image's "node" user, by number so that Kubernetes can tell that it is not root.
USER 1000:1000
EXPOSE 7700
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
CMD ["serve", "examples/discharge/app.ts"]
