// Preloaded into a deployment's processes, it replaces name resolution and keeps their connections on loopback.
// resolver.py writes the tables in FOLDER, which is defined when this is compiled, and reads the logs there.
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static void record(const char *path, const char *line) {
  int log = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (log < 0) return;
  dprintf(log, "%s\n", line);
  close(log);
}

static int is_same_name(const char *asked, const char *known) {
  size_t length = strlen(known);
  return !strncasecmp(asked, known, length) && (!asked[length] || !strcmp(asked + length, "."));
}

// Answers for literals, `localhost` and the lines "NAME ADDRESS" of the table. No name server is ever asked.
int getaddrinfo(const char *node, const char *service, const struct addrinfo *hints, struct addrinfo **found) {
  struct addrinfo numeric = hints ? *hints : (struct addrinfo){0};
  numeric.ai_flags = (numeric.ai_flags | AI_NUMERICHOST) & ~AI_ADDRCONFIG;
  if (node && is_same_name(node, "localhost")) node = "127.0.0.1";
  int status = REAL(getaddrinfo)(node, service, &numeric, found);
  if (!node || status != EAI_NONAME) return status;

  record(FOLDER "/lookups", node);
  FILE *names = fopen(FOLDER "/names", "re");
  if (!names) return EAI_NONAME;
  char name[256], address[64];
  struct addrinfo **last = found;
  while (fscanf(names, "%255s %63s", name, address) == 2) {
    if (!is_same_name(node, name) || REAL(getaddrinfo)(address, service, &numeric, last)) continue;
    status = 0;
    while (*last) last = &(*last)->ai_next;
  }
  fclose(names);
  return status;
}

// The port that stands in for this one, from the lines "ADDRESS PORT STAND-IN" of the table.
static int stand_in(const char *address, int port) {
  FILE *ports = fopen(FOLDER "/ports", "re");
  if (!ports) return port;
  char known[64];
  int from, to, chosen = port;
  while (fscanf(ports, "%63s %d %d", known, &from, &to) == 3)
    if (from == port && !strcmp(known, address)) chosen = to;
  fclose(ports);
  return chosen;
}

// Logs each connection but those to 127.0.0.1, where the deployment's own services are, and makes none off loopback.
int connect(int socket, const struct sockaddr *target, socklen_t size) {
  struct sockaddr_in v4;
  struct sockaddr_in6 v6;
  struct sockaddr *copy;
  in_port_t *port;
  char address[INET6_ADDRSTRLEN], line[INET6_ADDRSTRLEN + 8];
  if (target->sa_family == AF_INET) {
    copy = memcpy(&v4, target, size = sizeof v4);
    port = &v4.sin_port;
    inet_ntop(AF_INET, &v4.sin_addr, address, sizeof address);
  } else if (target->sa_family == AF_INET6) {
    copy = memcpy(&v6, target, size = sizeof v6);
    port = &v6.sin6_port;
    int is_v4 = IN6_IS_ADDR_V4MAPPED(&v6.sin6_addr);
    inet_ntop(is_v4 ? AF_INET : AF_INET6, v6.sin6_addr.s6_addr + (is_v4 ? 12 : 0), address, sizeof address);
  } else {
    return REAL(connect)(socket, target, size);
  }
  if (strcmp(address, "127.0.0.1")) {
    snprintf(line, sizeof line, "%s:%d", address, ntohs(*port));
    record(FOLDER "/dials", line);
    if (strncmp(address, "127.", 4)) {
      errno = ENETUNREACH;
      return -1;
    }
    *port = htons(stand_in(address, ntohs(*port)));
  }
  return REAL(connect)(socket, copy, size);
}
