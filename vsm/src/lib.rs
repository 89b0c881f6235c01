//! Verified state machines for agents: the language, the prover and the MCP runtime.
