import { mount } from "./view.js";

mount(document.body, async (request) => {
  const response = await fetch("/", { method: "POST", body: JSON.stringify(request) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
});
