"""Every accepted shape of tool and of file, read into one `Declaration`."""
