## This site's own settings, each shown at its default. To change one, remove its '#'.
## The server can neither read nor change them. Restart the client after an edit.

## The data. `hyperderm client KIT DATA --check` shows how it is read.

## The table's own column names, as in {image: File, label: Diagnosis, patient_id: MRN}.
#columns: {}
## Labels to read as a class of the federation's tree, as in {mole: nv}.
#rename_labels: {}
## Labels whose images stay out, as in [unclear].
#exclude_labels: []
## The folder of the images, if they are not beside or below the table.
#images: null
## The coordinator's tree of diagnoses, for --check; null for the built-in one.
## A run brings its own.
#taxonomy: null
## The level of an ISIC Archive export's tree that gives the label.
#diagnosis_depth: 3
## Whether each site in the table's site column numbers its own patients.
#site_local_ids: null
## Training, validation and test shares, and their seed, if the data has no split column.
## An image that has been in a run keeps its split.
#split_shares: [7, 1, 2]
#split_seed: 0
## The site declines a run if a larger share of its images is unusable.
#max_left_out: 0.2

## The machine.

## The most cores to use; null for all.
#cores: null
## auto, cpu, cuda or mps.
#device: auto
## After a run, train on this site's images alone, to tell whether joining helped.
#train_alone: true

## What this site agrees to send.

## Take part in no masked sum over fewer sites.
#fewest_sites: 3
## From run to run, change the training images of a class by no patient or by at least this many.
## With 1, anyone who holds two models can work out an image that was added between them.
#fewest_patients: 5
## Answer a server that has masking off, which then sees this site's own update and statistics.
#allow_unmasked: false
## Let one update, or one set of scores, go into a second sum over other sites.
#allow_repeated_exchange: false
## The same for class counts and feature statistics, which every new run asks for.
#allow_repeated_survey: false
