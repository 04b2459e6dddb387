import { type KindFigures, tiers, type View } from "../view.ts";
import { byId, setText } from "./dom.ts";
import { duration, percent, whole } from "./format.ts";

/** A handful of cold reads says nothing about shares. */
const ENOUGH_READS = 20;

export function showFigures({ mode, apiUrl, checked, recent, kinds, backstage, secondsLeft }: View): void {
  document.body.dataset.mode = mode;
  document.body.classList.toggle("redis-cut", secondsLeft.outage > 0);
  setText("api-url", apiUrl);

  for (const [name, { reads, stale }] of Object.entries(checked)) {
    setText(`stale-${name}`, reads ? whole(stale) : "–");
    setText(`checked-${name}`, reads ? `of ${whole(reads)} checked` : "not tried yet");
    byId(`score-${name}`).dataset.verdict = stale ? "bad" : reads ? "good" : "";
  }

  const enough = recent.reads >= ENOUGH_READS;
  const caption = `who answered the last ${whole(recent.reads)} reads, and how fast`;
  setText("recent", enough ? caption : "it stops at the first tier that can answer; start traffic to see which");
  for (const tier of tiers) {
    const { share, medianMs } = recent.tiers[tier];
    setText(`share-${tier}`, enough ? percent(share) : "–");
    setText(`time-${tier}`, enough && medianMs !== null ? `in ${duration(medianMs)}` : "");
    byId("path").style.setProperty(`--${tier}-share`, String(enough ? share : 0));
  }
  for (const [kind, figures] of Object.entries(kinds)) showKind(kind, figures);

  // DynamoDB rounds the time of a change down to a second, so the metric is an upper bound.
  setText("stream-lag", backstage.streamLagMs === null ? "–" : `≤ ${duration(backstage.streamLagMs)}`);
  setText("stream-backlog", `changes waiting: ${whole(backstage.streamBacklog)}`);
  setText("outbox", whole(backstage.outboxWrites));
  setText("queued", whole(backstage.queued));
  setText("dead-letters", whole(backstage.deadLetters));
}

function showKind(
  kind: string,
  { reads, tiers: { memory, confirmed }, writes, waited, lastWriteMs }: KindFigures,
): void {
  const enough = reads >= ENOUGH_READS;
  setText(`alone-${kind}`, enough ? percent(memory.share) : "–");
  setText(`confirmed-${kind}`, enough ? percent(confirmed.share) : "–");
  setText(`waited-${kind}`, writes ? `${waited} of ${writes}` : "–");
  setText(`write-time-${kind}`, lastWriteMs === null ? "–" : duration(lastWriteMs));
}
