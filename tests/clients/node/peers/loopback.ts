// Loaded with `--import`, it makes a server listen on a free port of loopback, and print that port.

import { type AddressInfo, Server } from "node:net";

const listen = Server.prototype.listen;
Server.prototype.listen = function (this: Server): Server {
  const announce = () => console.log(`port ${(this.address() as AddressInfo).port}`);
  return Reflect.apply(listen, this, [0, "127.0.0.1", announce]);
};
