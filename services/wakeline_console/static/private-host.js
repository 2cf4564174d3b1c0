// Takes the browser from 127.0.0.1 to the private host name under which it is signed in. The name is kept in
// localStorage, which other ports of the machine cannot read, unlike a cookie. Not a module, so that it runs at once.
{
  const host = localStorage.getItem("private-host") ?? document.currentScript.dataset.newHost;
  if (host) {
    localStorage.setItem("private-host", host);
    const there = new URL(location);
    there.hostname = host;
    location.replace(there);
  }
}
