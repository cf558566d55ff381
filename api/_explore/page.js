import { mount } from "./view.js";

const { refresh } = mount(document.body, async (request) => {
  const response = await fetch("/", { method: "POST", body: JSON.stringify(request) });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
});

// Another tab may change the settings, and the server may be started again.
setInterval(refresh, 1000);
