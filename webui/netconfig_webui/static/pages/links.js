import { call } from "../api.js";
import { byId } from "../dom.js";
import { keepFresh } from "../freshness.js";
import { LinkCard } from "../link-card.js";
import { newLink } from "../link-form.js";
import { Pager } from "../lists.js";
import { sliver } from "../session.js";

const LONGEST_PAGE = 200;

const cards = new Map();
// The id of a link that has just been made, until it has been brought into view.
let wanted = location.hash.slice(1);
const pager = new Pager(10, () => refresh());

async function turnToWanted() {
  for (let offset = 0; ; offset += LONGEST_PAGE) {
    const { links } = await call("GET", "/links", { sliver, offset, limit: LONGEST_PAGE });
    const place = links.findIndex((link) => link.id === wanted);
    if (place >= 0) pager.offset = Math.floor((offset + place) / pager.limit) * pager.limit;
    if (place >= 0 || links.length < LONGEST_PAGE) return;
  }
}

const refresh = keepFresh(async () => {
  const sought = wanted;
  if (sought) await turnToWanted();
  const [{ links, total }, { suspended }] = await Promise.all([call("GET", "/links", { sliver, ...pager.query }), call("GET", "/quota", { sliver })]);
  byId("suspended").hidden = suspended === null;
  byId("suspended").textContent = `The administrator has suspended this sliver${suspended ? `: ${suspended}` : ""}. Its links emulate nothing, and its topologies carry nothing.`;
  byId("empty").hidden = total > 0;
  pager.show(total);
  for (const [id, card] of cards) {
    if (links.some((link) => link.id === id)) continue;
    if (card.element.contains(document.activeElement)) byId("main").focus();
    card.destroy();
    card.element.remove();
    cards.delete(id);
  }
  links.forEach((link, index) => {
    if (cards.has(link.id)) return;
    cards.set(link.id, new LinkCard(refresh));
    byId("links").insertBefore(cards.get(link.id).element, byId("links").children[index] ?? null);
  });
  await Promise.all(links.map((link) => cards.get(link.id).update(link)));
  cards.get(sought)?.element.scrollIntoView({ block: "nearest" });
  if (wanted === sought) wanted = "";
});

byId("new-link").onclick = () => {
  newLink((link) => {
    wanted = link.id;
    refresh();
  });
};
