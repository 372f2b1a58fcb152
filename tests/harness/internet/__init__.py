"""A stand-in for the internet, all on loopback, that a deployment takes for the real one.

    authority   the certificate authority that the deployment is told to trust
    resolver    the names that its processes can resolve, and a record of what they looked up and dialled
    hosts       the servers behind those names, and what reached them
    sites       what a host can be: an echo, a page, a redirect
    git         a private git host
    indexes     package indexes for pip, npm and cargo
    wiring      how a deployment is put on it

The product has no part in this: it gets `SSL_CERT_FILE` and `LD_PRELOAD`, so the tests need Linux. A typical one:

    def test_a_page_is_fetched(online, hosts, model):
        docs = hosts.add("docs", page("Hello"))
        agent = Agent(online, model, sandbox={"allow_hosts": [docs]})
        assert agent.shell(f"curl -s https://{docs}/") == "Hello"
"""
