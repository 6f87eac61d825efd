"""The stated limits. Those on traces, attachments and headers are part of the format."""

MIB = 1024 * 1024

TRACE_BYTES = 4 * MIB
ATTACHMENT_BYTES = 16 * 1024 * MIB
BLOCK_BYTES = MIB
FRONTMATTER_BYTES = 64 * 1024
FRONTMATTER_DEPTH = 32
QUERY_CHARS = 10_000
MESSAGE_BYTES = 32 * MIB
STREAMS = 4096
HEADER_BYTES = MIB // 2
# JSON writes a control character in six bytes, so the largest trace can take 24 MiB.
PAYLOAD_BYTES = 25 * MIB
# Fewer new notes or events than this are done before a helper process would have started.
WORTH_A_HELPER = 500
