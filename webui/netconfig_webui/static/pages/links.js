import { call, keepFresh, sliver } from "../api.js";
import { byId } from "../dom.js";
import { LinkCard } from "../link-card.js";
import { newLink } from "../link-form.js";
import { Pager } from "../lists.js";

const cards = new Map();
const pager = new Pager(10, () => refresh());

const refresh = keepFresh(async () => {
  const [{ links, total }, { suspended }] = await Promise.all([call("GET", "/links", { sliver, ...pager.query }), call("GET", "/quota", { sliver })]);
  byId("suspended").hidden = suspended === null;
  byId("suspended").textContent = `The administrator has suspended this sliver${suspended ? `: ${suspended}` : ""}. Its links are idle.`;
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
});

byId("new-link").onclick = () => newLink(refresh);
