"""The hooks on the SDK. This is the only package that knows the SDK's private names."""
