"""The calls into Windows that the standard library lacks: access lists, shared locks and the state of a pipe."""

import ctypes
import msvcrt
import sys
from ctypes import byref, wintypes
from functools import cache
from pathlib import Path

assert sys.platform == "win32"

_advapi32 = ctypes.WinDLL("advapi32", use_last_error=True)
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_ntdll = ctypes.WinDLL("ntdll")

_OWNER, _DACL, _SDDL_REVISION = 1, 4, 1
_LARGEST_DESCRIPTOR = 2**17
_CURRENT_PROCESS, _TOKEN_QUERY, _TOKEN_USER = wintypes.HANDLE(-1), 8, 1
_LOCK_WITHOUT_WAITING, _LOCK_VIOLATION = 1, 33
_PIPE_LOCAL_INFORMATION, _PIPE_STATE_FIELD, _PIPE_CONNECTED = 24, 8, 3


@cache
def current_user() -> str:
    """Returns the user's security identifier."""
    token, user, text = wintypes.HANDLE(), (ctypes.c_void_p * 32)(), wintypes.LPWSTR()
    _check(_advapi32.OpenProcessToken(_CURRENT_PROCESS, _TOKEN_QUERY, byref(token)))
    try:
        _check(_advapi32.GetTokenInformation(token, _TOKEN_USER, user, ctypes.sizeof(user), byref(wintypes.DWORD())))
    finally:
        _kernel32.CloseHandle(token)
    _check(_advapi32.ConvertSidToStringSidW(ctypes.c_void_p(user[0]), byref(text)))
    return _taken(text)


def security_of(path: Path) -> str:
    """Returns the owner and the access list in SDDL, such as `O:BAD:(A;OICI;FA;;;SY)`."""
    descriptor, text, parts = ctypes.create_string_buffer(_LARGEST_DESCRIPTOR), wintypes.LPWSTR(), _OWNER | _DACL
    _check(_advapi32.GetFileSecurityW(str(path), parts, descriptor, len(descriptor), byref(wintypes.DWORD())))
    to_text = _advapi32.ConvertSecurityDescriptorToStringSecurityDescriptorW
    _check(to_text(descriptor, _SDDL_REVISION, parts, byref(text), None))
    return _taken(text)


def set_access_list(path: Path, sddl: str) -> None:
    descriptor = ctypes.c_void_p()
    from_text = _advapi32.ConvertStringSecurityDescriptorToSecurityDescriptorW
    _check(from_text(sddl, _SDDL_REVISION, byref(descriptor), None))
    try:
        _check(_advapi32.SetFileSecurityW(str(path), _DACL, descriptor))
    finally:
        _kernel32.LocalFree(descriptor)


def lock_shared(descriptor: int) -> bool:
    """Takes a shared lock on the first byte, which is the one that `filelock` locks. False if it is held."""
    if _kernel32.LockFileEx(_handle(descriptor), _LOCK_WITHOUT_WAITING, 0, 1, 0, (ctypes.c_uint64 * 4)()):
        return True
    _check(ctypes.get_last_error() == _LOCK_VIOLATION)
    return False


def unlock(descriptor: int) -> None:
    _kernel32.UnlockFile(_handle(descriptor), 0, 0, 1, 0)


def is_pipe_connected(descriptor: int) -> bool:
    """Tells whether the other end is still open. `PeekNamedPipe` would not while there is unread data."""
    status, fields = (ctypes.c_void_p * 2)(), (wintypes.ULONG * 10)()
    query = _ntdll.NtQueryInformationFile
    has_failed = query(_handle(descriptor), status, fields, ctypes.sizeof(fields), _PIPE_LOCAL_INFORMATION)
    return not has_failed and fields[_PIPE_STATE_FIELD] == _PIPE_CONNECTED


def _handle(descriptor: int) -> wintypes.HANDLE:
    return wintypes.HANDLE(msvcrt.get_osfhandle(descriptor))


def _taken(text: wintypes.LPWSTR) -> str:
    """Copies and frees a string that Windows has allocated."""
    value = text.value or ""
    _kernel32.LocalFree(text)
    return value


def _check(has_succeeded: int) -> None:
    if not has_succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
