"""The credentials, region and endpoint for S3: from the AWS variables, or from an AWS profile."""

import os
from datetime import UTC, datetime, timedelta
from typing import Any

from noema_node.model.errors import NoemaError, missing_extra
from noema_node.store.config.settings_schema import check_endpoint

# With one of these, obstore finds credentials by itself. With none and no provider, it would wait
# for a cloud machine's metadata service.
_CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_METADATA_ENDPOINT",
    "AWS_CONTAINER_CREDENTIALS_",
)
_ENDPOINT_VARIABLES = ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT")
# botocore renews temporary credentials at the latest when they have this long left.
_VALID_FOR = timedelta(minutes=10)


def profile_from_environment() -> str:
    """Keys in the environment win over `AWS_PROFILE`, as they do for Amazon's own tools."""
    return "" if os.environ.get("AWS_ACCESS_KEY_ID") else os.environ.get("AWS_PROFILE", "")


def store_options(url: str, profile: str, kms_key: str) -> dict[str, Any]:
    """The arguments for obstore's S3 store."""
    for name in _ENDPOINT_VARIABLES:
        if name in os.environ:
            _check_endpoint(os.environ[name], name)
    options: dict[str, Any] = {}
    if kms_key:
        options |= {"server_side_encryption": "aws:kms", "sse_kms_key_id": kms_key}
    profile = profile or profile_from_environment()
    if profile or not any(v and n.startswith(_CREDENTIAL_VARIABLES) for n, v in os.environ.items()):
        options |= _profile_options(url, profile)
    return options


def _check_endpoint(endpoint: str, source: str) -> None:
    try:
        check_endpoint(endpoint)
    except NoemaError:
        # The value is not shown, since it may have a password in it.
        raise NoemaError(
            f"{source} must start with https:// or http://, and name a host. "
            "Write it like https://s3.example.com"
        ) from None


def _profile_options(url: str, profile: str) -> dict[str, Any]:
    try:
        from botocore.exceptions import BotoCoreError, ClientError, ProfileNotFound
        from botocore.session import Session
    except ImportError as error:
        raise missing_extra("bucket") from error
    named = f"the AWS profile {profile or 'default'!r}"
    # Without the variables, so that an empty AWS_PROFILE is not taken for a name.
    session = Session({"profile": (None, None, None, None)}, profile=profile or None)
    # The mode `auto` would ask the metadata service for the region.
    session.set_config_variable("defaults_mode", "legacy")
    try:
        if {"role_arn", "mfa_serial"} <= session.get_scoped_config().keys():
            raise NoemaError(
                f"{named} asks for an MFA code, which a node cannot type. Use another profile"
            )
        place = _region_and_endpoint(session, named)
        sources = session.get_component("credential_provider")
        # The metadata service, and the files of older tools, which know nothing of profiles.
        for source in ("iam-role", "boto-config", "ec2-credentials-file"):
            sources.remove(source)
        if not (credentials := session.get_credentials()):
            raise NoemaError(
                f"{url} needs credentials, and {named} has none. Run `aws configure`, name "
                "another profile, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )

        def provide() -> dict[str, Any]:
            current = credentials.get_frozen_credentials()
            return {
                "access_key_id": current.access_key,
                "secret_access_key": current.secret_key,
                "token": current.token,
                "expires_at": datetime.now(UTC) + _VALID_FOR,
            }

        # Once here, because obstore would hide the cause of a failure.
        provide()
    except ProfileNotFound as error:
        raise NoemaError(
            f"{named} does not exist on this machine. `aws configure list-profiles` shows those "
            "that do"
        ) from error
    except (BotoCoreError, ClientError, OSError, ValueError) as error:
        raise NoemaError(f"{named} cannot be used: {str(error).strip()}") from error
    return {"credential_provider": provide, **place}


def _region_and_endpoint(session: Any, named: str) -> dict[str, str]:
    """botocore tells the endpoint only through a client. This one sends nothing."""
    from botocore import UNSIGNED
    from botocore.config import Config

    region = os.environ.get("AWS_REGION") or session.get_config_variable("region") or "us-east-1"
    endpoint = next(filter(None, map(os.environ.get, _ENDPOINT_VARIABLES)), None)
    try:
        endpoint = session.create_client(
            "s3", region, endpoint_url=endpoint, config=Config(signature_version=UNSIGNED)
        ).meta.endpoint_url
    except ValueError as error:
        # That is how botocore refuses an endpoint. A bad region has a class of its own.
        if type(error) is not ValueError:
            raise
    _check_endpoint(endpoint or "", f"`endpoint_url` in {named}")
    return {"region": region, "endpoint": str(endpoint)}
